//! A queue's arguments, checked and gathered into the one struct that its behaviour follows.

use warren_routing::Table;
use warren_storage::Mode;

use super::returns::ReturnSettings;
use crate::definitions::{Arguments, QueueDefinition};
use crate::error::{BrokerError, refuse};
use crate::message::TTL_MS_MAX;
use crate::policy::{self, ApplyTo};

const QUEUE_TYPE: &str = "x-queue-type";
const DEAD_LETTER_EXCHANGE: &str = "x-dead-letter-exchange";

/// Which queues take an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    All,
    Only(QueueType),
    Streams,
}

/// The arguments that mean something to RabbitMQ, in the order in which it compares them. A
/// redeclaration must agree on each. Any other argument is the application's own.
const KNOWN_ARGUMENTS: [(&str, Scope); 24] = [
    ("x-expires", Scope::All),
    ("x-message-ttl", Scope::All),
    (DEAD_LETTER_EXCHANGE, Scope::All),
    ("x-dead-letter-routing-key", Scope::All),
    ("x-dead-letter-strategy", Scope::Only(QueueType::Quorum)),
    ("x-max-length", Scope::All),
    ("x-max-length-bytes", Scope::All),
    ("x-max-in-memory-length", Scope::All),
    ("x-max-in-memory-bytes", Scope::All),
    ("x-max-priority", Scope::Only(QueueType::Classic)),
    ("x-overflow", Scope::All),
    ("x-queue-mode", Scope::Only(QueueType::Classic)),
    ("x-queue-version", Scope::Only(QueueType::Classic)),
    ("x-single-active-consumer", Scope::All),
    (QUEUE_TYPE, Scope::All),
    (
        "x-quorum-initial-group-size",
        Scope::Only(QueueType::Quorum),
    ),
    ("x-delivery-limit", Scope::All),
    ("x-max-age", Scope::Streams),
    ("x-stream-max-segment-size-bytes", Scope::Streams),
    ("x-initial-cluster-size", Scope::Streams),
    ("x-queue-leader-locator", Scope::All),
    ("x-delayed-retry-type", Scope::All),
    ("x-delayed-retry-min", Scope::All),
    ("x-delayed-retry-max", Scope::All),
];

/// A value of `x-queue-type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum QueueType {
    /// Keeps the messages that are marked persistent.
    Classic,
    /// Keeps every message.
    Quorum,
}

impl QueueType {
    fn from_name(name: &str) -> Option<Self> {
        [Self::Classic, Self::Quorum]
            .into_iter()
            .find(|kind| kind.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Classic => "classic",
            Self::Quorum => "quorum",
        }
    }
}

/// What a full queue does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Overflow {
    DropHead,
    RejectPublish,
    RejectPublishDeadLetter,
}

#[derive(Clone, Debug)]
pub(crate) struct DeadLetterSettings {
    pub exchange: String,
    pub routing_key: Option<String>,
    /// Whether a message stays in the queue until every target takes it.
    pub at_least_once: bool,
}

/// How a queue behaves. Nothing else reads its arguments.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub is_always_persistent: bool,
    pub mode: Mode,
    pub message_ttl_ms: Option<u64>,
    /// How long the queue may go unused.
    pub expires_ms: Option<u64>,
    pub length_max: Option<u64>,
    pub body_bytes_max: Option<u64>,
    pub overflow: Overflow,
    pub priority_max: u8,
    pub single_active_consumer: bool,
    pub dead_letter: Option<Box<DeadLetterSettings>>,
    /// `None` if returns are not counted.
    pub returns: Option<Box<ReturnSettings>>,
    /// How long a delivery may stay unsettled.
    pub consumer_timeout_ms: Option<u64>,
}

impl Settings {
    /// Checks a declaration, and gives the queue's settings under no policy.
    pub fn parse(definition: &QueueDefinition) -> Result<Self, BrokerError> {
        let settings = Self::read(definition)?;
        check_remaining_arguments(definition.checked_arguments())?;
        definition.check_fits(definition.queue_type()?)?;
        Ok(settings)
    }

    /// The settings of a queue that was declared, under the keys of the policies that apply to it.
    pub fn under_policy(definition: &QueueDefinition, keys: &Table) -> Self {
        let is_quorum = definition.queue_type() == Ok(QueueType::Quorum);
        let mut definition = definition.clone();
        let arguments = &mut definition.arguments;
        policy::overlay_arguments(arguments, keys, is_quorum);
        if arguments.get(DEAD_LETTER_EXCHANGE).is_none() {
            arguments.remove("x-dead-letter-routing-key");
        }
        Self::read(&definition).expect("a policy key takes no value that its argument refuses")
    }

    /// The narrowest kind of policy that applies to the queue.
    pub fn subject(&self) -> ApplyTo {
        if self.is_always_persistent {
            ApplyTo::QuorumQueues
        } else {
            ApplyTo::ClassicQueues
        }
    }

    fn read(definition: &QueueDefinition) -> Result<Self, BrokerError> {
        let arguments = definition.checked_arguments();
        let queue_type = definition.queue_type()?;
        let expires_ms = arguments.bounded("x-expires", TTL_MS_MAX, "value_too_large")?;
        if expires_ms == Some(0) {
            return Err(arguments.invalid("x-expires", "{value_zero,0}"));
        }
        let priority_max = arguments.bounded("x-max-priority", 255, "max_value_exceeded")?;
        let overflow = parse_overflow(arguments)?;
        Ok(Self {
            is_always_persistent: queue_type == QueueType::Quorum,
            expires_ms,
            message_ttl_ms: arguments.bounded("x-message-ttl", TTL_MS_MAX, "value_too_large")?,
            dead_letter: parse_dead_letter(arguments, overflow)?,
            length_max: arguments.count("x-max-length")?,
            body_bytes_max: arguments.count("x-max-length-bytes")?,
            overflow,
            priority_max: priority_max.unwrap_or(0) as u8,
            mode: parse_mode(arguments)?,
            single_active_consumer: arguments
                .boolean("x-single-active-consumer")?
                .unwrap_or(false),
            returns: ReturnSettings::parse(arguments, queue_type == QueueType::Quorum)?,
            consumer_timeout_ms: arguments.count("x-consumer-timeout")?,
        })
    }

    #[inline]
    pub fn is_exceeded_by(&self, count: u64, body_bytes: u64) -> bool {
        self.length_max.is_some_and(|max| count > max)
            || self.body_bytes_max.is_some_and(|max| body_bytes > max)
    }
}

fn parse_overflow(arguments: Arguments<'_>) -> Result<Overflow, BrokerError> {
    match arguments.text("x-overflow")? {
        None | Some("drop-head") => Ok(Overflow::DropHead),
        Some("reject-publish") => Ok(Overflow::RejectPublish),
        Some("reject-publish-dlx") => Ok(Overflow::RejectPublishDeadLetter),
        Some(_) => Err(arguments.invalid("x-overflow", "invalid_overflow")),
    }
}

fn parse_mode(arguments: Arguments<'_>) -> Result<Mode, BrokerError> {
    match arguments.text("x-queue-mode")? {
        None | Some("default") => Ok(Mode::Default),
        Some("lazy") => Ok(Mode::Lazy),
        Some(mode) => Err(unsupported(arguments, "mode", mode)),
    }
}

fn parse_dead_letter(
    arguments: Arguments<'_>,
    overflow: Overflow,
) -> Result<Option<Box<DeadLetterSettings>>, BrokerError> {
    let exchange = arguments.exchange_name(DEAD_LETTER_EXCHANGE)?;
    let routing_key = arguments.text("x-dead-letter-routing-key")?;
    if routing_key.is_some() && exchange.is_none() {
        return Err(arguments.invalid(
            "x-dead-letter-routing-key",
            "routing_key_but_no_dlx_defined",
        ));
    }
    let at_least_once = match arguments.text("x-dead-letter-strategy")? {
        None | Some("at-most-once") => false,
        // As in RabbitMQ: a queue that must drop its head cannot promise to keep it.
        Some("at-least-once") => overflow == Overflow::RejectPublish,
        Some(_) => return Err(arguments.invalid("x-dead-letter-strategy", "invalid_dlx_strategy")),
    };
    Ok(exchange.map(|exchange| {
        Box::new(DeadLetterSettings {
            exchange: exchange.to_owned(),
            routing_key: routing_key.map(str::to_owned),
            at_least_once,
        })
    }))
}

/// Checks the arguments that tune RabbitMQ's own storage and replication.
fn check_remaining_arguments(arguments: Arguments<'_>) -> Result<(), BrokerError> {
    for name in [
        "x-max-in-memory-length",
        "x-max-in-memory-bytes",
        "x-quorum-initial-group-size",
    ] {
        arguments.count(name)?;
    }
    match arguments.text("x-queue-leader-locator")? {
        None | Some("client-local" | "balanced" | "random" | "least-leaders" | "min-masters") => {}
        Some(_) => {
            return Err(arguments.invalid("x-queue-leader-locator", "invalid_queue_locator_arg"));
        }
    }
    match arguments.count("x-queue-version")? {
        None | Some(1 | 2) => Ok(()),
        Some(version) => Err(unsupported(arguments, "version", &version.to_string())),
    }
}

fn unsupported(arguments: Arguments<'_>, what: &str, value: &str) -> BrokerError {
    let cause = format!("\"unsupported queue {what} '{value}'\"");
    arguments.invalid(&format!("x-queue-{what}"), cause)
}

impl QueueDefinition {
    /// The name of the queue's type.
    pub fn type_name(&self) -> &'static str {
        self.queue_type().unwrap_or(QueueType::Classic).name()
    }

    /// Names the queue's type if its arguments do not. A lasting queue gets `default`, and any
    /// other is `classic`, which alone can be otherwise.
    pub(crate) fn with_explicit_type(mut self, default: Option<&str>) -> Self {
        if self.arguments.get(QUEUE_TYPE).is_none() {
            let default = default.filter(|_| self.is_stored() && !self.auto_delete);
            let name = default.unwrap_or(QueueType::Classic.name());
            self.arguments.insert(QUEUE_TYPE, name);
        }
        self
    }

    pub(crate) fn dead_letter_exchange(&self) -> Result<Option<&str>, BrokerError> {
        self.checked_arguments().exchange_name(DEAD_LETTER_EXCHANGE)
    }

    pub(crate) fn check_server_nameable(&self) -> Result<(), BrokerError> {
        if self.queue_type() == Ok(QueueType::Quorum) {
            refuse!(
                PreconditionFailed,
                "Cannot declare a server-named queue for type rabbit_quorum_queue"
            );
        }
        Ok(())
    }

    pub(crate) fn check_equivalent(&self, current: &Self) -> Result<(), BrokerError> {
        let received = self.checked_arguments();
        received.check_same("durable", self.is_stored(), current.is_stored())?;
        received.check_same("auto_delete", self.auto_delete, current.auto_delete)?;
        let mut known = KNOWN_ARGUMENTS.iter();
        known.try_for_each(|(name, _)| received.check_agrees(name, &current.arguments))
    }

    fn checked_arguments(&self) -> Arguments<'_> {
        Arguments {
            table: &self.arguments,
            resource: self.resource(),
        }
    }

    fn queue_type(&self) -> Result<QueueType, BrokerError> {
        let arguments = self.checked_arguments();
        let Some(name) = arguments.text(QUEUE_TYPE)? else {
            return Ok(QueueType::Classic);
        };
        QueueType::from_name(name).ok_or_else(|| unsupported(arguments, "type", name))
    }

    fn check_fits(&self, queue_type: QueueType) -> Result<(), BrokerError> {
        let resource = self.resource();
        for (name, scope) in KNOWN_ARGUMENTS {
            let fits = scope == Scope::All || scope == Scope::Only(queue_type);
            if !fits && self.arguments.get(name).is_some() {
                refuse!(
                    PreconditionFailed,
                    "invalid arg '{name}' for {resource} of queue type rabbit_{}_queue",
                    queue_type.name()
                );
            }
        }
        let properties = [
            ("auto-delete", self.auto_delete),
            ("exclusive-owner", self.exclusive),
            ("non-durable", !self.durable),
        ];
        if queue_type == QueueType::Quorum
            && let Some((name, _)) = properties.iter().find(|(_, is_set)| *is_set)
        {
            refuse!(
                PreconditionFailed,
                "invalid property '{name}' for {resource}"
            );
        }
        Ok(())
    }
}
