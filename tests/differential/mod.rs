//! Sends seeded random method sequences to two brokers, and compares all that comes back.
//!
//! `WARREN_PEER_URL`, such as `amqp://guest:guest@127.0.0.1:5673/%2f`, names the other broker.
//! Without it the other is a second Warren, which shows that a sequence has only one outcome.
//! `WARREN_SEEDS`, such as `0..500`, picks the sequences.

mod generate;
mod session;

use std::env;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::support::*;
use session::Session;

const STEPS: usize = 150;
/// How long the slower broker gets to catch up, as when it reads a message from disk.
const GRACE: Duration = Duration::from_millis(500);
/// When both are slow, late frames fall into the next step. A real difference comes every time.
const ATTEMPTS: usize = 3;

/// Where a broker listens, and how to log in to it.
pub struct Target {
    address: String,
    login: Login,
}

impl Target {
    fn of(broker: &Broker) -> Self {
        Self::parse(&format!("amqp://127.0.0.1:{}", broker.ports[0])).unwrap()
    }

    fn parse(url: &str) -> Option<Self> {
        let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy();
        let rest = url.strip_prefix("amqp://")?;
        let (credentials, rest) = rest.rsplit_once('@').unwrap_or(("guest:guest", rest));
        let (user, password) = credentials.split_once(':')?;
        let (address, vhost) = rest.split_once('/').unwrap_or((rest, ""));
        let mut login = Login::plain(&decode(user), &decode(password));
        if !vhost.is_empty() {
            login.vhost = decode(vhost).into_owned();
        }
        let port = if address.contains(':') { "" } else { ":5672" };
        let address = format!("{address}{port}");
        Some(Self { address, login })
    }
}

fn seeds() -> Range<u64> {
    let text = env::var("WARREN_SEEDS").unwrap_or_else(|_| "0..6".to_owned());
    let bounds = text.split_once("..");
    let seeds = bounds.and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    seeds.expect("WARREN_SEEDS is a range such as 0..500")
}

/// Runs one sequence. The error is its transcript, up to the first difference.
fn compare(seed: u64, ours: &Target, theirs: &Target) -> Outcome {
    // The other broker may be shared, so the names belong to this run.
    let prefix = format!("warren-{:08x}.", fastrand::u32(..));
    let mut sessions = [ours, theirs].map(|target| Session::open(target, &prefix));
    let mut random = fastrand::Rng::with_seed(seed);
    let mut transcript = String::new();
    let mut outcome = Ok(());
    for _ in 0..STEPS {
        let step = generate::step(&mut random, &prefix, &sessions[0]);
        transcript += &format!("{step}\n");
        sessions
            .iter_mut()
            .for_each(|session| session.perform(&step));
        let began = Instant::now();
        while sessions[0].effects() != sessions[1].effects() && began.elapsed() < GRACE {
            sessions
                .iter_mut()
                .for_each(|session| session.settle(step.channel));
        }
        let [ours, theirs] = sessions.each_ref().map(Session::effects);
        if ours.contains("partial tx completion") || theirs.contains("failed to deliver message") {
            // Listed differences: RabbitMQ applies part of a commit, and the states then differ.
            break;
        }
        if ours != theirs {
            transcript += &format!("  Warren:\n{ours}  The other broker:\n{theirs}");
            outcome = Err(transcript.replace(&prefix, ""));
            break;
        }
        transcript += &ours;
    }
    sessions.into_iter().for_each(Session::clean_up);
    outcome
}

#[test]
fn random_sequences_get_the_same_replies() {
    let (broker, twin) = (Broker::start(""), Broker::start(""));
    let theirs = match env::var("WARREN_PEER_URL") {
        Ok(url) => Target::parse(&url).expect("WARREN_PEER_URL is an amqp:// URL"),
        Err(_) => Target::of(&twin),
    };
    let differing = seeds().filter(|&seed| {
        let attempt = || compare(seed, &Target::of(&broker), &theirs);
        let outcome = (1..ATTEMPTS).fold(attempt(), |outcome, _| outcome.or_else(|_| attempt()));
        outcome
            .map_err(|transcript| println!("Seed {seed}:\n{transcript}"))
            .is_err()
    });
    assert_eq!(differing.collect::<Vec<_>>(), [0; 0], "these seeds differ");
}
