//! What is counted, for queues, channels, exchanges, connections and the node.

/// Defines a struct of counts whose totals can follow the changes of their parts.
macro_rules! summable {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $kind:ty,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct $name { $($(#[$doc])* pub $field: $kind,)* }

        impl Total for $name {
            fn shift(&mut self, before: &Self, after: &Self) {
                $(self.$field.shift(&before.$field, &after.$field);)*
            }
        }
    };
}

pub(super) trait Total {
    /// Follows one part of the total from `before` to `after`.
    fn shift(&mut self, before: &Self, after: &Self);
}

impl Total for u64 {
    fn shift(&mut self, before: &Self, after: &Self) {
        *self = *self + after - before;
    }
}

summable! {
    /// Messages handed to clients, by how they asked for them.
    Deliveries {
        /// To consumers that acknowledge.
        consumed: u64,
        /// To consumers that do not.
        consumed_no_ack: u64,
        /// Fetched one by one, to be acknowledged.
        fetched: u64,
        /// Fetched one by one, and settled at once.
        fetched_no_ack: u64,
        /// Fetches that found no message.
        fetched_nothing: u64,
        /// Those that were flagged as redelivered.
        repeated: u64,
    }
}

impl Deliveries {
    /// Deliveries of every kind.
    pub fn total(&self) -> u64 {
        self.consumed + self.consumed_no_ack + self.fetched + self.fetched_no_ack
    }

    #[inline]
    pub(crate) fn count(&mut self, is_fetch: bool, auto_ack: bool, redelivered: bool) {
        *match (is_fetch, auto_ack) {
            (false, false) => &mut self.consumed,
            (false, true) => &mut self.consumed_no_ack,
            (true, false) => &mut self.fetched,
            (true, true) => &mut self.fetched_no_ack,
        } += 1;
        self.repeated += u64::from(redelivered);
    }
}

summable! {
    /// Messages on their way in and out, since the broker started.
    Flow {
        /// Published on a channel, or routed to a queue.
        published: u64,
        /// Publishes whose fate the publisher was told.
        confirmed: u64,
        /// Publishes with no route that went back to the publisher.
        returned: u64,
        /// Publishes with no route that were dropped.
        dropped: u64,
        /// Messages handed to clients.
        deliveries: Deliveries,
        /// Deliveries that a client acknowledged.
        acknowledged: u64,
    }
}

summable! {
    /// The messages that are in queues.
    Backlog {
        /// Those that wait for a consumer.
        ready: u64,
        /// Those that are delivered and not settled.
        unacknowledged: u64,
        /// Those that wait for a retry or a delay.
        parked: u64,
        /// The size of the ready and the parked messages' bodies.
        ready_bytes: u64,
        /// The size of the unacknowledged messages' bodies.
        unacknowledged_bytes: u64,
    }
}

impl Backlog {
    /// Messages in any state.
    pub fn total(&self) -> u64 {
        self.ready + self.unacknowledged + self.parked
    }

    /// The size of all of their bodies.
    pub fn total_bytes(&self) -> u64 {
        self.ready_bytes + self.unacknowledged_bytes
    }
}

summable! {
    /// The figures of a queue, or the totals of a vhost or the node.
    Traffic {
        /// What is held.
        backlog: Backlog,
        /// What has passed.
        flow: Flow,
    }
}

summable! {
    /// The bytes that have crossed a connection.
    Wire {
        /// From the client.
        received_bytes: u64,
        /// To the client.
        sent_bytes: u64,
    }
}

/// The messages that clients have published to an exchange.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Routing {
    /// All of them.
    pub received: u64,
    /// Each once for every queue that it was routed to.
    pub routed: u64,
}

/// How many objects have come and gone since the broker started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct Churn {
    pub connections_opened: u64,
    pub connections_closed: u64,
    pub channels_opened: u64,
    pub channels_closed: u64,
    pub queues_declared: u64,
    pub queues_created: u64,
    pub queues_deleted: u64,
}

/// The node's figures that have history. Most are those of [`warren_storage::Statistics`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the store documents them")]
pub struct NodeFigures {
    pub churn: Churn,
    pub wire: Wire,
    pub memory_bytes: u64,
    pub disk_free_bytes: u64,
    pub log_files: u64,
    pub log_bytes: u64,
    pub live_bytes: u64,
    pub cached_bytes: u64,
    pub appended_bytes: u64,
    pub written_bytes: u64,
    pub writes: u64,
    pub checkpoints: u64,
    pub compactions: u64,
    /// The median of the syncs between the last two samples.
    pub sync_p50_us: u64,
    /// Their 99th percentile.
    pub sync_p99_us: u64,
}
