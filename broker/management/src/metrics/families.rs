//! Every metric: its name, its meaning, and how it is read from a copy of an object's figures.

use warren_core::{
    Alarms, Churn, Counters, Flow, ObjectCounts, QueueCounters, Routing, Traffic, Wire,
};
use warren_storage::{Paging, Statistics};

use super::Descriptors;

/// A name that ends in `_total` is a counter's, and any other a gauge's.
pub(super) struct Metric<T> {
    pub name: &'static str,
    pub help: &'static str,
    pub read: fn(&T) -> u64,
}

/// Metrics that `/metrics/detailed` gives together, under RabbitMQ's name for them.
pub(super) struct Family<T: 'static> {
    pub name: &'static str,
    /// Whether `/metrics` has their totals.
    pub is_summed: bool,
    pub metrics: &'static [Metric<T>],
}

macro_rules! families {
    (|$it:ident| $($family:literal, summed: $is_summed:literal { $($name:literal: $value:expr, $help:literal;)* })*) => {
        &[$(Family {
            name: $family,
            is_summed: $is_summed,
            metrics: &[$(Metric { name: $name, help: $help, read: |$it| $value }),*],
        }),*]
    };
}
pub(super) use families;

pub(super) struct Node {
    pub uptime_seconds: u64,
    pub alarms: Alarms,
    pub counters: Counters,
    pub churn: Churn,
    pub store: Statistics,
    pub counts: ObjectCounts,
    pub flow: Flow,
    pub descriptors: Descriptors,
}

#[derive(Default)]
pub(super) struct Queue {
    pub traffic: Traffic,
    pub consumers: u64,
    pub cached_bytes: u64,
    pub counters: QueueCounters,
    pub paging: Paging,
    pub oldest_age_ms: u64,
}

#[derive(Default)]
pub(super) struct Channel {
    pub flow: Flow,
    pub consumers: u64,
    pub unacknowledged: u64,
    pub unconfirmed: u64,
    pub uncommitted: u64,
    pub uncommitted_acks: u64,
    pub prefetch: u64,
}

pub(super) struct Connection {
    pub wire: Wire,
    pub channels: u64,
}

pub(super) const NODE: &[Family<Node>] = families! { |it|
    "node_coarse_metrics", summed: true {
        "rabbitmq_process_open_fds": it.descriptors.open, "Open file descriptors";
        "rabbitmq_process_resident_memory_bytes": it.store.memory_bytes, "Memory that counts against the watermark";
        "rabbitmq_disk_space_available_bytes": it.store.disk_free_bytes, "Free disk space";
    }
    "node_metrics", summed: true {
        "rabbitmq_process_max_fds": it.descriptors.limit, "The limit on open file descriptors";
        "rabbitmq_resident_memory_limit_bytes": it.store.memory_bytes_max, "The memory use that raises the alarm";
        "rabbitmq_disk_space_available_limit_bytes": it.store.disk_free_bytes_min, "The free space under which the alarm is raised";
        "rabbitmq_erlang_uptime_seconds": it.uptime_seconds, "Time since the node started";
        "rabbitmq_alarms_memory_used_watermark": it.alarms.memory.into(), "Whether the memory alarm is raised";
        "rabbitmq_alarms_free_disk_space_watermark": it.alarms.disk.into(), "Whether the disk alarm is raised";
        "rabbitmq_connections": it.counts.connections as u64, "Open connections";
        "rabbitmq_channels": it.counts.channels as u64, "Open channels";
        "rabbitmq_consumers": it.counts.consumers as u64, "Consumers";
        "rabbitmq_queues": it.counts.queues as u64, "Queues";
    }
    "connection_churn_metrics", summed: true {
        "rabbitmq_connections_opened_total": it.churn.connections_opened, "Connections opened";
        "rabbitmq_connections_closed_total": it.churn.connections_closed, "Connections closed";
        "rabbitmq_channels_opened_total": it.churn.channels_opened, "Channels opened";
        "rabbitmq_channels_closed_total": it.churn.channels_closed, "Channels closed";
        "rabbitmq_queues_declared_total": it.churn.queues_declared, "Declarations of queues";
        "rabbitmq_queues_created_total": it.churn.queues_created, "Queues created";
        "rabbitmq_queues_deleted_total": it.churn.queues_deleted, "Queues deleted";
    }
    "global_metrics", summed: true {
        "rabbitmq_global_consumers": it.counts.consumers as u64, "Consumers";
        "rabbitmq_global_messages_received_total": it.flow.published, "Messages published";
        "rabbitmq_global_messages_routed_total": it.counters.published.saturating_sub(it.counters.unroutable), "Messages that had a route";
        "rabbitmq_global_messages_confirmed_total": it.flow.confirmed, "Publishes confirmed or refused";
        "rabbitmq_global_messages_unroutable_dropped_total": it.flow.dropped, "Messages with no route that were dropped";
        "rabbitmq_global_messages_unroutable_returned_total": it.flow.returned, "Messages with no route that were returned";
        "rabbitmq_global_messages_delivered_total": it.flow.deliveries.total(), "Deliveries of every kind";
        "rabbitmq_global_messages_delivered_consume_manual_ack_total": it.flow.deliveries.consumed, "Deliveries to consumers that acknowledge";
        "rabbitmq_global_messages_delivered_consume_auto_ack_total": it.flow.deliveries.consumed_no_ack, "Deliveries to consumers that do not acknowledge";
        "rabbitmq_global_messages_delivered_get_manual_ack_total": it.flow.deliveries.fetched, "Messages fetched to be acknowledged";
        "rabbitmq_global_messages_delivered_get_auto_ack_total": it.flow.deliveries.fetched_no_ack, "Messages fetched and settled at once";
        "rabbitmq_global_messages_get_empty_total": it.flow.deliveries.fetched_nothing, "Fetches that found no message";
        "rabbitmq_global_messages_redelivered_total": it.flow.deliveries.repeated, "Deliveries flagged as redelivered";
        "rabbitmq_global_messages_acknowledged_total": it.flow.acknowledged, "Deliveries acknowledged";
        "warren_messages_refused_total": it.counters.refused, "Messages that a full queue or the store refused";
    }
    "storage_metrics", summed: true {
        "warren_storage_segment_bytes": it.store.segment_bytes, "The size of a segment";
        "warren_storage_log_files": it.store.log_files, "Files in the log";
        "warren_storage_log_bytes": it.store.log_bytes, "The size of the log";
        "warren_storage_live_bytes": it.store.live_bytes, "The size of the records that are still needed";
        "warren_storage_cached_bytes": it.store.cached_bytes, "Memory taken by cached messages";
        "warren_storage_replayed_bytes": it.store.replayed_bytes, "How much of the log the start replayed";
        "warren_storage_appended_bytes_total": it.store.appended_bytes, "Envelopes and bodies appended";
        "warren_storage_written_bytes_total": it.store.written_bytes, "Everything written to the disk";
        "warren_storage_writes_total": it.store.writes, "Synced writes to the log";
        "warren_storage_checkpoints_total": it.store.checkpoints, "Checkpoints written";
        "warren_storage_compactions_total": it.store.compactions, "Packs written by compaction";
        "warren_storage_recycled_segments_total": it.store.recycled_segments, "Segments made from dead ones";
        "warren_storage_damaged_records_total": it.store.damaged_records, "Damaged stretches of the log met";
        "warren_storage_rebuilds_total": it.store.rebuilds, "Rebuilds of indexes from the log";
    }
};

pub(super) const QUEUES: &[Family<Queue>] = families! { |it|
    "queue_coarse_metrics", summed: true {
        "rabbitmq_queue_messages": it.traffic.backlog.total(), "Messages in any state";
        "rabbitmq_queue_messages_ready": it.traffic.backlog.ready, "Messages that wait for a consumer";
        "rabbitmq_queue_messages_unacked": it.traffic.backlog.unacknowledged, "Messages delivered and not settled";
        "warren_queue_messages_parked": it.traffic.backlog.parked, "Messages that wait for a retry or a delay";
    }
    "queue_consumer_count", summed: true {
        "rabbitmq_queue_consumers": it.consumers, "Consumers";
    }
    "queue_metrics", summed: true {
        "rabbitmq_queue_messages_bytes": it.traffic.backlog.total_bytes(), "The size of all bodies";
        "rabbitmq_queue_messages_ready_bytes": it.traffic.backlog.ready_bytes, "The size of the ready and parked bodies";
        "rabbitmq_queue_messages_unacked_bytes": it.traffic.backlog.unacknowledged_bytes, "The size of the unacknowledged bodies";
        "rabbitmq_queue_process_memory_bytes": it.cached_bytes, "Memory taken by cached messages";
    }
    "queue_paging_metrics", summed: false {
        "warren_queue_messages_alpha": it.paging.alpha, "Ready messages whose body is in memory";
        "warren_queue_messages_beta": it.paging.beta, "Ready messages whose index entry is only in memory";
        "warren_queue_messages_gamma": it.paging.gamma, "Ready messages whose index entry is in memory and on disk";
        "warren_queue_messages_delta": it.paging.delta, "Ready messages that are only on disk";
        "warren_queue_oldest_message_age_seconds": it.oldest_age_ms / 1000, "The age of the oldest ready message";
    }
    "queue_delivery_metrics", summed: false {
        "rabbitmq_queue_messages_published_total": it.traffic.flow.published, "Messages routed to the queue";
        "rabbitmq_queue_messages_delivered_ack_total": it.traffic.flow.deliveries.consumed, "Deliveries to consumers that acknowledge";
        "rabbitmq_queue_messages_delivered_total": it.traffic.flow.deliveries.consumed_no_ack, "Deliveries to consumers that do not acknowledge";
        "rabbitmq_queue_get_ack_total": it.traffic.flow.deliveries.fetched, "Messages fetched to be acknowledged";
        "rabbitmq_queue_get_total": it.traffic.flow.deliveries.fetched_no_ack, "Messages fetched and settled at once";
        "rabbitmq_queue_get_empty_total": it.traffic.flow.deliveries.fetched_nothing, "Fetches that found no message";
        "rabbitmq_queue_messages_redelivered_total": it.traffic.flow.deliveries.repeated, "Deliveries flagged as redelivered";
        "rabbitmq_queue_messages_acked_total": it.traffic.flow.acknowledged, "Deliveries acknowledged";
        "warren_queue_messages_dead_lettered_total": it.counters.dead_lettered, "Messages passed to the dead-letter exchange";
        "warren_queue_messages_dropped_total": it.counters.dropped, "Messages that were rejected, expired or overflowed with nowhere to go";
    }
};

pub(super) const CHANNELS: &[Family<Channel>] = families! { |it|
    "channel_metrics", summed: true {
        "rabbitmq_channel_consumers": it.consumers, "Consumers";
        "rabbitmq_channel_messages_unacked": it.unacknowledged, "Deliveries that are not settled";
        "rabbitmq_channel_messages_unconfirmed": it.unconfirmed, "Publishes that wait for their confirm";
        "rabbitmq_channel_messages_uncommitted": it.uncommitted, "Publishes that wait for a commit";
        "rabbitmq_channel_acks_uncommitted": it.uncommitted_acks, "Settlements that wait for a commit";
        "rabbitmq_consumer_prefetch": it.prefetch, "The limit of each new consumer";
    }
    "channel_exchange_metrics", summed: true {
        "rabbitmq_channel_messages_published_total": it.flow.published, "Messages published";
        "rabbitmq_channel_messages_confirmed_total": it.flow.confirmed, "Publishes confirmed or refused";
        "rabbitmq_channel_messages_unroutable_returned_total": it.flow.returned, "Messages with no route that were returned";
        "rabbitmq_channel_messages_unroutable_dropped_total": it.flow.dropped, "Messages with no route that were dropped";
    }
    "channel_queue_metrics", summed: true {
        "rabbitmq_channel_messages_delivered_ack_total": it.flow.deliveries.consumed, "Deliveries to consumers that acknowledge";
        "rabbitmq_channel_messages_delivered_total": it.flow.deliveries.consumed_no_ack, "Deliveries to consumers that do not acknowledge";
        "rabbitmq_channel_get_ack_total": it.flow.deliveries.fetched, "Messages fetched to be acknowledged";
        "rabbitmq_channel_get_total": it.flow.deliveries.fetched_no_ack, "Messages fetched and settled at once";
        "rabbitmq_channel_get_empty_total": it.flow.deliveries.fetched_nothing, "Fetches that found no message";
        "rabbitmq_channel_messages_redelivered_total": it.flow.deliveries.repeated, "Deliveries flagged as redelivered";
        "rabbitmq_channel_messages_acked_total": it.flow.acknowledged, "Deliveries acknowledged";
    }
};

pub(super) const CONNECTIONS: &[Family<Connection>] = families! { |it|
    "connection_coarse_metrics", summed: true {
        "rabbitmq_connection_incoming_bytes_total": it.wire.received_bytes, "Bytes received";
        "rabbitmq_connection_outgoing_bytes_total": it.wire.sent_bytes, "Bytes sent";
    }
    "connection_metrics", summed: true {
        "rabbitmq_connection_channels": it.channels, "Open channels";
    }
};

pub(super) const EXCHANGES: &[Family<Routing>] = families! { |it|
    "exchange_metrics", summed: false {
        "rabbitmq_exchange_messages_published_total": it.received, "Messages that clients published to the exchange";
        "warren_exchange_messages_routed_total": it.routed, "The same, once for each queue that they were routed to";
    }
};
