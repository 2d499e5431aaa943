//! The command line. An alias is PerfTest's short name for the flag.

use std::num::{NonZeroU16, NonZeroU32, NonZeroU64};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Parser, ValueEnum, value_parser};
use warren_routing::{Table, Value};

use crate::churn::ChurnFlags;

const BODY_BYTES_MAX: i64 = 1 << 30;
const RATES: RangeInclusive<f64> = 0.001..=1e9;
const OURS: &str = "Flags that PerfTest lacks";

pub type Pair = (String, Value);

/// Loads any AMQP 0-9-1 broker, and prints rates and latencies. The flags are PerfTest's, and an
/// alias works after one dash, as in `-ad false`.
#[derive(Parser)]
#[command(
    name = "warren perf",
    disable_help_flag = true,
    args_override_self = true
)]
pub struct Flags {
    /// The broker, as amqp:// or amqps://
    #[arg(short = 'h', long, default_value = "amqp://localhost")]
    pub uri: String,
    /// Several brokers, which get the connections in turn
    #[arg(short = 'H', long, value_delimiter = ',', conflicts_with = "uri")]
    pub uris: Vec<String>,
    /// The name that the broker's certificate must have, if not the URI's host
    #[arg(long, visible_alias = "sni", value_name = "NAME", requires = "ca_file")]
    pub server_name_indication: Option<String>,
    /// A name for the run, printed with its figures
    #[arg(short = 'd', long, default_value = "perf")]
    pub id: String,
    /// Seconds between two lines of figures
    #[arg(short, long, default_value = "1", value_name = "SECONDS", value_parser = seconds)]
    pub interval: Duration,
    /// Stop after this many seconds; 0 is never
    #[arg(short = 'z', long, default_value = "0", value_name = "SECONDS", value_parser = seconds)]
    pub time: Duration,
    /// Stop when no consumer has had a message for a second
    #[arg(long, visible_alias = "ew", value_name = "WHEN")]
    pub exit_when: Option<ExitWhen>,
    /// Print this
    #[arg(short = '?', long, action = ArgAction::Help)]
    help: (),

    /// Publishing connections
    #[arg(
        short = 'x',
        long,
        default_value_t = 1,
        value_name = "N",
        help_heading = "Producers"
    )]
    pub producers: u16,
    /// Channels on each; every channel is a producer with its own rate and limits
    #[arg(
        short = 'X',
        long,
        default_value = "1",
        value_name = "N",
        help_heading = "Producers"
    )]
    pub producer_channel_count: NonZeroU16,
    /// Bytes in a body; fewer than 12 means 12
    #[arg(
        short,
        long,
        default_value_t = 12,
        value_name = "BYTES",
        help_heading = "Producers"
    )]
    #[arg(value_parser = value_parser!(u32).range(..=BODY_BYTES_MAX))]
    pub size: u32,
    /// May be repeated; persistent also makes the queues durable
    #[arg(short, long, value_delimiter = ',', help_heading = "Producers")]
    pub flag: Vec<MessageFlag>,
    /// Properties such as priority=5; any other name is a header
    #[arg(
        long,
        visible_alias = "mp",
        value_name = "K=V,...",
        help_heading = "Producers"
    )]
    #[arg(value_delimiter = ',', value_parser = pair)]
    pub message_properties: Vec<Pair>,
    /// Ask for confirms, with at most N outstanding; 0 is any number, and -1 is no confirms
    #[arg(short, long, default_value_t = -1, value_name = "N", help_heading = "Producers")]
    #[arg(value_parser = value_parser!(i64).range(-1..))]
    pub confirm: i64,
    /// Publish in transactions of N messages
    #[arg(
        short = 'm',
        long,
        default_value_t = 0,
        value_name = "N",
        help_heading = "Producers"
    )]
    pub ptxsize: u64,
    /// Messages per second from each producer
    #[arg(short, long, value_parser = rate, help_heading = "Producers")]
    pub rate: Option<f64>,
    /// Each producer stops after N messages; 0 is never
    #[arg(
        short = 'C',
        long,
        default_value_t = 0,
        value_name = "N",
        help_heading = "Producers"
    )]
    pub pmessages: u64,
    /// Give each message a random routing key
    #[arg(short = 'K', long, help_heading = "Producers")]
    pub random_routing_key: bool,
    /// Draw the random routing keys from N different ones
    #[arg(
        long,
        visible_alias = "rkcs",
        default_value_t = 0,
        value_name = "N",
        help_heading = "Producers"
    )]
    pub routing_key_cache_size: u64,

    /// Consuming connections
    #[arg(
        short = 'y',
        long,
        default_value_t = 1,
        value_name = "N",
        help_heading = "Consumers"
    )]
    pub consumers: u16,
    /// Channels on each; every channel is a consumer with its own limits
    #[arg(
        short = 'Y',
        long,
        default_value = "1",
        value_name = "N",
        help_heading = "Consumers"
    )]
    pub consumer_channel_count: NonZeroU16,
    /// Prefetch of each subscription; 0 is unlimited
    #[arg(
        short,
        long,
        default_value_t = 0,
        value_name = "N",
        help_heading = "Consumers"
    )]
    pub qos: u16,
    /// Prefetch of each channel; 0 is unlimited
    #[arg(
        short = 'Q',
        long,
        default_value_t = 0,
        value_name = "N",
        help_heading = "Consumers"
    )]
    pub global_qos: u16,
    /// Consume without acks
    #[arg(short, long, conflicts_with_all = ["multi_ack_every", "nack", "hold"], help_heading = "Consumers")]
    pub autoack: bool,
    /// Settle N deliveries with one frame
    #[arg(
        short = 'A',
        long,
        default_value_t = 0,
        value_name = "N",
        help_heading = "Consumers"
    )]
    pub multi_ack_every: u64,
    /// Ack in transactions of N messages
    #[arg(
        short = 'n',
        long,
        default_value_t = 0,
        value_name = "N",
        help_heading = "Consumers"
    )]
    pub ctxsize: u64,
    /// Messages per second to each consumer; 0 is unlimited
    #[arg(short = 'R', long, value_name = "RATE", value_parser = rate, help_heading = "Consumers")]
    pub consumer_rate: Option<f64>,
    /// Each consumer stops after N messages; 0 is never
    #[arg(
        short = 'D',
        long,
        default_value_t = 0,
        value_name = "N",
        help_heading = "Consumers"
    )]
    pub cmessages: u64,
    /// Nack instead of acking
    #[arg(long, visible_alias = "na", help_heading = "Consumers")]
    pub nack: bool,
    /// Whether a nack requeues
    #[arg(long, visible_alias = "re", default_value_t = true, action = ArgAction::Set)]
    #[arg(requires = "nack", ignore_case = true, help_heading = "Consumers")]
    pub requeue: bool,
    /// Fetch with basic.get
    #[arg(
        long,
        visible_alias = "po",
        conflicts_with = "consumer_args",
        help_heading = "Consumers"
    )]
    pub polling: bool,
    /// Milliseconds between an answer and the next basic.get
    #[arg(
        long,
        visible_alias = "pi",
        default_value_t = 0,
        value_name = "MS",
        requires = "polling"
    )]
    #[arg(help_heading = "Consumers")]
    pub polling_interval: u32,
    /// Arguments of basic.consume, such as x-priority=10
    #[arg(
        long,
        visible_alias = "ca",
        value_name = "K=V,...",
        help_heading = "Consumers"
    )]
    #[arg(value_delimiter = ',', value_parser = pair)]
    pub consumer_args: Vec<Pair>,

    /// The exchange; amq.default is the nameless one [default: the name of its type]
    #[arg(short, long, help_heading = "Topology")]
    pub exchange: Option<String>,
    /// The exchange's type
    #[arg(
        short = 't',
        long = "type",
        default_value = "direct",
        value_name = "TYPE",
        help_heading = "Topology"
    )]
    pub kind: String,
    /// Queues that every consumer shares [default: a server-named queue for each]
    #[arg(short = 'u', long, value_delimiter = ',', help_heading = "Topology")]
    pub queue: Vec<String>,
    /// The key to publish and bind with [default: random, or the queue's name with a pattern]
    #[arg(short = 'k', long, value_name = "KEY", help_heading = "Topology")]
    pub routing_key: Option<String>,
    /// Numbered queues, such as 'perf-test-%d', dealt to the producers and to the consumers
    #[arg(
        long,
        visible_alias = "qp",
        value_name = "PATTERN",
        conflicts_with = "queue"
    )]
    #[arg(requires_all = ["queue_pattern_from", "queue_pattern_to"], help_heading = "Topology")]
    pub queue_pattern: Option<String>,
    /// The first number
    #[arg(
        long,
        visible_alias = "qpf",
        value_name = "N",
        requires = "queue_pattern",
        help_heading = "Topology"
    )]
    pub queue_pattern_from: Option<u32>,
    /// The last number
    #[arg(
        long,
        visible_alias = "qpt",
        value_name = "N",
        requires = "queue_pattern",
        help_heading = "Topology"
    )]
    pub queue_pattern_to: Option<u32>,
    /// Arguments of the queues, such as x-max-length=10
    #[arg(
        long,
        visible_alias = "qa",
        value_name = "K=V,...",
        help_heading = "Topology"
    )]
    #[arg(value_delimiter = ',', value_parser = pair)]
    pub queue_args: Vec<Pair>,
    /// Whether a queue goes with its last consumer
    #[arg(long, visible_alias = "ad", default_value_t = true, action = ArgAction::Set)]
    #[arg(ignore_case = true, help_heading = "Topology")]
    pub auto_delete: bool,
    /// Quorum queues; implies -f persistent -ad false
    #[arg(long, visible_alias = "qq", help_heading = "Topology")]
    pub quorum_queue: bool,
    /// Each consumer's connection declares its queues as exclusive
    #[arg(
        short = 'E',
        long,
        conflicts_with = "bindings",
        help_heading = "Topology"
    )]
    pub exclusive: bool,
    /// Use the exchange and the queues as they are, where they exist
    #[arg(short, long, help_heading = "Topology")]
    pub predeclared: bool,
    /// Do not bind the queues
    #[arg(long, visible_alias = "sb", help_heading = "Topology")]
    pub skip_binding_queues: bool,

    /// Print the summary as JSON, and the other lines on standard error
    #[arg(long, help_heading = OURS)]
    pub json: bool,
    /// The certificates to trust for amqps://, as PEM
    #[arg(long, value_name = "FILE", help_heading = OURS)]
    pub ca_file: Option<PathBuf>,
    /// Use every queue of the pattern, even with fewer producers or consumers than queues
    #[arg(long, requires = "queue_pattern", help_heading = OURS)]
    pub all_queues: bool,
    /// Deal N bindings to the queues; each message matches one, at random
    #[arg(long, value_name = "N", help_heading = OURS)]
    #[arg(conflicts_with_all = ["routing_key", "random_routing_key", "routing_key_cache_size"])]
    pub bindings: Option<NonZeroU32>,
    /// Arguments of the exchange, such as x-delayed-type=direct
    #[arg(long, value_name = "K=V,...", value_delimiter = ',', value_parser = pair, help_heading = OURS)]
    pub exchange_args: Vec<Pair>,
    /// The priority of each message, fixed or random in a range
    #[arg(long, value_name = "N[-N]", value_parser = range::<255>, help_heading = OURS)]
    pub priority: Option<RangeInclusive<u64>>,
    /// The expiration of each message, fixed or random in a range
    #[arg(long, value_name = "MS[-MS]", value_parser = range::<{ i64::MAX as u64 }>, help_heading = OURS)]
    pub ttl: Option<RangeInclusive<u64>>,
    /// The x-delay header of each message, fixed or random in a range
    #[arg(long, value_name = "MS[-MS]", value_parser = range::<{ i64::MAX as u64 }>, help_heading = OURS)]
    pub delay: Option<RangeInclusive<u64>>,
    /// Add N headers to each message, each a short text
    #[arg(long, default_value_t = 0, value_name = "N", help_heading = OURS)]
    pub headers: u16,
    /// Add N more routing keys to each message, in its CC header
    #[arg(long, default_value_t = 0, value_name = "N", help_heading = OURS)]
    pub cc: u16,
    /// Consumers answer by direct reply-to, and each producer has at most N requests unanswered
    #[arg(long, value_name = "N", conflicts_with_all = ["ptxsize", "ctxsize"], help_heading = OURS)]
    pub rpc: Option<NonZeroU64>,
    /// Leave one delivery in N unacked until the end; 1 holds them all
    #[arg(long, value_name = "N", conflicts_with = "multi_ack_every", help_heading = OURS)]
    pub hold: Option<NonZeroU64>,
    /// Delete the queues at the end, with whatever is in them
    #[arg(long, conflicts_with = "exclusive", help_heading = OURS)]
    pub delete_queues: bool,
    /// Connections that open a channel and do nothing
    #[arg(long, default_value_t = 0, value_name = "N", help_heading = OURS)]
    pub idle_connections: u32,
    /// The most messages that a producer puts in one write [default: 64 KiB of them]
    #[arg(long, value_name = "N", help_heading = OURS)]
    pub write_batch: Option<NonZeroU64>,
    /// Threads that share the connections [default: half of the cores]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024), help_heading = OURS)]
    pub threads: Option<u16>,

    #[command(flatten)]
    pub churning: ChurnFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum MessageFlag {
    Persistent,
    Mandatory,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ExitWhen {
    Idle,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .filter(|seconds| (0.0..=1e9).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected a number of seconds")
}

pub fn rate(text: &str) -> Result<f64, String> {
    let rate = text
        .parse()
        .ok()
        .filter(|rate| *rate == 0.0 || RATES.contains(rate));
    rate.ok_or_else(|| format!("expected 0, or from {} to {}", RATES.start(), RATES.end()))
}

fn range<const MAX: u64>(text: &str) -> Result<RangeInclusive<u64>, String> {
    match text.split_once('-').unwrap_or((text, text)) {
        (low, high)
            if let (Ok(low), Ok(high)) = (low.parse(), high.parse())
                && low <= high
                && high <= MAX =>
        {
            Ok(low..=high)
        }
        _ => Err(format!(
            "expected a number up to {MAX}, or a range such as 0-9"
        )),
    }
}

/// As in PerfTest, a value is a boolean or an integer if it reads as one, and otherwise text.
fn pair(text: &str) -> Result<Pair, String> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    let name = name.trim();
    if !(1..=Table::NAME_BYTES_MAX).contains(&name.len()) {
        return Err(format!(
            "expected a name of 1 to {} bytes",
            Table::NAME_BYTES_MAX
        ));
    }
    let value = match (name, value) {
        ("x-dead-letter-exchange", "amq.default") => "".into(),
        _ => (value.parse().map(Value::Bool).ok())
            .or(value.parse().map(Value::I64).ok())
            .unwrap_or(value.into()),
    };
    Ok((name.into(), value))
}
