//! The flags, checked against each other and with their defaults worked out.

use crate::churn::Subject;
use crate::error::{Error, Result, require};
use crate::flags::{Flags, MessageFlag};
use crate::message::{STAMP_BYTES, Template};

const PATTERN_QUEUES_MAX: u32 = 10_000_000;

pub struct Plan {
    pub flags: Flags,
    pub exchange: String,
    /// The named queues. With none, each consumer has a server-named one.
    pub queues: Vec<String>,
    pub persistent: bool,
    /// What follows the stamp in every body. It is noise, so that nothing gains by compressing it.
    pub filler: Vec<u8>,
    /// The one key of the run, or `None` where each queue's name is its key.
    routing_key: Option<String>,
}

impl Plan {
    pub fn new(mut flags: Flags) -> Result<Self> {
        check(&flags)?;
        if flags.quorum_queue {
            flags.flag.push(MessageFlag::Persistent);
            flags.auto_delete = false;
            flags
                .queue_args
                .push(("x-queue-type".into(), "quorum".into()));
        }
        let queues = match (
            &flags.queue_pattern,
            flags.queue_pattern_from,
            flags.queue_pattern_to,
        ) {
            (Some(pattern), Some(from), Some(to)) => numbered(pattern, from, to)?,
            _ => flags.queue.clone(),
        };
        let exchange = match flags.exchange.as_deref().unwrap_or(&flags.kind) {
            "amq.default" => String::new(),
            name => name.into(),
        };
        require(
            !exchange.is_empty() || flags.bindings.is_none(),
            "--bindings needs an exchange other than the default one",
        )?;
        require(
            !exchange.is_empty() || flags.churning.churn != Some(Subject::Binding),
            "--churn binding needs an exchange other than the default one",
        )?;
        require(
            !exchange.is_empty() || !queues.is_empty() || flags.routing_key.is_some(),
            "the default exchange needs -u, -k or --queue-pattern",
        )?;
        let keyed_by_queue = flags.queue_pattern.is_some() || exchange.is_empty();
        let random_key = || format!("{:032x}", fastrand::u128(..));
        let mut filler = vec![0; (flags.size as usize).saturating_sub(STAMP_BYTES)];
        fastrand::fill(&mut filler);
        let plan = Self {
            routing_key: flags
                .routing_key
                .clone()
                .or((!keyed_by_queue).then(random_key)),
            persistent: flags.flag.contains(&MessageFlag::Persistent),
            exchange,
            queues,
            filler,
            flags,
        };
        // Bad properties are refused before anything is declared.
        Template::new(&plan, 1, plan.keys_of(0)[0])?;
        Ok(plan)
    }

    pub fn key_of<'a>(&'a self, queue: &'a str) -> &'a str {
        self.routing_key.as_deref().unwrap_or(queue)
    }

    /// The keys that a producer uses in turn. Producers are numbered across connections.
    pub fn keys_of(&self, producer: usize) -> Vec<&str> {
        let producers = channels(
            self.flags.producers,
            self.flags.producer_channel_count.get(),
        );
        match &self.routing_key {
            Some(key) => vec![key],
            None => self.share(producer, producers),
        }
    }

    /// The named queues of a consumer.
    pub fn queues_of(&self, consumer: usize) -> Vec<&str> {
        self.share(
            consumer,
            channels(
                self.flags.consumers,
                self.flags.consumer_channel_count.get(),
            ),
        )
    }

    fn share(&self, index: usize, among: usize) -> Vec<&str> {
        let names = self.queues.iter().map(String::as_str);
        if self.flags.queue_pattern.is_none() {
            return names.collect();
        }
        let first = index % self.queues.len();
        let step = if self.flags.all_queues {
            among.max(1)
        } else {
            usize::MAX
        };
        self.queues[first..]
            .iter()
            .step_by(step)
            .map(String::as_str)
            .collect()
    }
}

fn channels(connections: u16, each: u16) -> usize {
    usize::from(connections) * usize::from(each)
}

/// Refuses what would do nothing, or wait for ever.
fn check(flags: &Flags) -> Result<()> {
    let (produces, consumes) = (flags.producers > 0, flags.consumers > 0);
    let named = !flags.queue.is_empty() || flags.queue_pattern.is_some();
    require(flags.interval.as_millis() > 0, "-i must be at least 0.001")?;
    require(
        flags.confirm < 0 || flags.ptxsize == 0,
        "-c and -m exclude each other",
    )?;
    require(produces || flags.pmessages == 0, "-C needs a producer")?;
    require(consumes || flags.cmessages == 0, "-D needs a consumer")?;
    require(
        consumes || flags.exit_when.is_none(),
        "--exit-when needs a consumer",
    )?;
    require(consumes || !flags.exclusive, "--exclusive needs a consumer")?;
    require(
        named || !consumes || !flags.predeclared,
        "-p needs -u or --queue-pattern",
    )?;
    require(
        named || consumes || flags.bindings.is_none(),
        "--bindings needs a queue",
    )?;
    require(
        flags.queue.iter().all(|name| !name.is_empty()),
        "-u has an empty name",
    )?;
    require(
        flags.bindings.is_none() || flags.kind != "fanout",
        "--bindings needs an exchange that looks at keys or headers, not a fanout",
    )?;
    for (name, every) in [("-A", flags.multi_ack_every), ("-n", flags.ctxsize)] {
        for prefetch in [flags.qos, flags.global_qos] {
            require(
                prefetch == 0 || every <= prefetch.into(),
                format!("{name} {every} would wait for more than the prefetch of {prefetch}"),
            )?;
        }
    }
    Ok(())
}

/// Fills in a pattern that has one `%d`, or `%05d` to pad with zeros.
fn numbered(pattern: &str, from: u32, to: u32) -> Result<Vec<String>> {
    require(
        from <= to,
        "--queue-pattern-from is past --queue-pattern-to",
    )?;
    require(
        to - from < PATTERN_QUEUES_MAX,
        format!("--queue-pattern can make at most {PATTERN_QUEUES_MAX} queues"),
    )?;
    let parts = || {
        let (before, rest) = pattern.split_once('%')?;
        let (padding, after) = rest.split_once('d')?;
        let width: u8 = match padding {
            "" => 0,
            _ => padding.strip_prefix('0')?.parse().ok()?,
        };
        (!after.contains('%')).then_some((before, usize::from(width), after))
    };
    let (before, width, after) = parts()
        .ok_or_else(|| Error::Usage("--queue-pattern needs one %d, or one such as %05d".into()))?;
    Ok((from..=to)
        .map(|number| format!("{before}{number:0width$}{after}"))
        .collect())
}
