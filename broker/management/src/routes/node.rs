//! The node: its process, its store and its watermarks.

use std::borrow::Cow;

use serde_json::{Value as Json, json};
use warren_config::Entry;
use warren_core::{Administrator, Broker, Monitor, NodeFigures, NodeView};
use warren_storage::Watermark;

use super::overview;
use crate::api::Api;
use crate::call::{Call, Input};
use crate::error::{ApiError, Outcome, no_content, reply};
use crate::fields::{Columns, Fields, fields};
use crate::listing::{Item, Style};
use crate::metrics::Descriptors;
use crate::trends::{Figure, figures};

const MEMORY: &str = "vm_memory_high_watermark";
const DISK: &str = "disk_free_limit";
/// The largest multiples of the memory that the two limits may be, as in the configuration.
const RATIOS_MAX: [(&str, f64); 2] = [(MEMORY, 1.0), (DISK, 1000.0)];

/// The parts of an Erlang node's memory, which clients insist on.
const ERLANG_MEMORY: &str = "allocated_unused atom code connection_channels connection_other
    connection_readers connection_writers metadata_store metadata_store_ets metrics mgmt_db mnesia
    msg_index other_ets other_proc plugins queue_procs quorum_ets quorum_queue_procs
    reserved_unallocated stream_queue_coordinator_procs stream_queue_procs
    stream_queue_replica_reader_procs";

const RESOURCES: &[Figure<NodeFigures>] = figures!(|it| {
    "mem_used": it.memory_bytes,
    "disk_free": it.disk_free_bytes,
    "io_write_bytes": it.written_bytes,
    "io_sync_count": it.writes,
    "recv_oct": it.wire.received_bytes,
    "send_oct": it.wire.sent_bytes,
});

const STORE: &[Figure<NodeFigures>] = figures!(|it| {
    "log_files": it.log_files,
    "log_bytes": it.log_bytes,
    "live_bytes": it.live_bytes,
    "cached_bytes": it.cached_bytes,
    "appended_bytes": it.appended_bytes,
    "written_bytes": it.written_bytes,
    "writes": it.writes,
    "checkpoints": it.checkpoints,
    "compactions": it.compactions,
});

const RECENT_SYNCS: &[Figure<NodeFigures>] = figures!(|it| {
    "p50_us": it.sync_p50_us,
    "p99_us": it.sync_p99_us,
});

/// With what the system was asked before the broker was taken.
struct Node {
    monitor: Monitor,
    name: String,
    descriptors: Descriptors,
    processors: usize,
}

impl Node {
    fn of(call: &Call<Monitor>) -> Outcome<Self> {
        call.api.check_node(call.optional("node"))?;
        Ok(Self {
            monitor: call.by.clone(),
            name: call.api.node.clone(),
            descriptors: Descriptors::count(),
            processors: std::thread::available_parallelism().map_or(1, usize::from),
        })
    }
}

impl Item for Node {
    fn names<'a>(&'a self, _: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        Some(("", Cow::from(&self.name)))
    }

    fn describe(&self, broker: &mut Broker, style: &Style, out: &mut Fields<'_>) -> Option<()> {
        let (node, api) = (broker.node_view(&self.monitor), &style.api);
        overview::versions(out);
        fields!(out, {
            "name": &self.name[..],
            "type": "disc",
            "running": true,
            "being_drained": false,
            "rates_mode": api.rates_mode(),
            "uptime": node.uptime_ms,
            "os_pid": std::process::id().to_string(),
            "processors": self.processors,
            "fd_used": self.descriptors.open,
            "fd_total": self.descriptors.limit,
            "db_dir": api.data_directory.to_string_lossy(),
            "config_files": &api.config.sources,
            "exchange_types": overview::exchange_types(),
            "partitions": json!([]),
            "cluster_links": json!([]),
            "enabled_plugins": json!([]),
            "applications": json!([]),
            // These count Erlang's processes, and clients insist on them.
            "run_queue": 0,
            "proc_used": 0,
            "proc_total": 0,
        });
        limits(out, &node);
        out.put_counts(&node.figures, RESOURCES, style.node_figures);
        out.put_counts(&node.figures, overview::CHURN, style.node_figures);
        Some(())
    }
}

fn limits(out: &mut Fields<'_>, node: &NodeView<'_>) {
    fields!(out, {
        "mem_limit": node.store.memory_bytes_max,
        "mem_alarm": node.alarms.memory,
        "disk_free_limit": node.store.disk_free_bytes_min,
        "disk_free_alarm": node.alarms.disk,
    });
}

impl Api {
    pub(super) fn rates_mode(&self) -> &'static str {
        match self.config.http.has_detailed_rates {
            true => "detailed",
            false => "basic",
        }
    }

    pub(super) fn check_node(&self, name: Option<&str>) -> Outcome<()> {
        match name.filter(|&name| name != self.node) {
            Some(name) => Err(ApiError::not_found(format!("no node '{name}'"))),
            None => Ok(()),
        }
    }
}

pub(super) async fn list(call: Call<Monitor>) -> Outcome {
    call.list(vec![Node::of(&call)?]).await
}

pub(super) async fn show(call: Call<Monitor>) -> Outcome {
    let node = Node::of(&call)?;
    call.show(|_| Ok(node))
}

pub(super) async fn memory(call: Call<Monitor>) -> Outcome {
    call.api.check_node(call.optional("node"))?;
    let store = call.api.with(|broker| broker.node_view(&call.by).store);
    let mut memory = json!({
        "binary": store.cached_bytes,
        "other_system": store.memory_bytes.saturating_sub(store.cached_bytes),
        "strategy": "rss",
        "total": {"rss": store.memory_bytes, "allocated": store.memory_bytes, "erlang": 0},
    });
    for name in ERLANG_MEMORY.split_whitespace() {
        memory[name] = 0.into();
    }
    Ok(reply(&json!({"memory": memory})))
}

pub(super) async fn storage(call: Call<Monitor>) -> Outcome {
    let (api, style) = (&call.api, call.style(true)?);
    api.with(|broker| {
        let node = broker.node_view(&call.by);
        let (store, syncs) = (&node.store, &node.store.sync_latencies);
        let damage = node.damage.iter().map(|it| {
            let path = it.path.to_string_lossy();
            json!({"path": path, "offset_bytes": it.offset_bytes, "length_bytes": it.length_bytes})
        });
        let buckets = syncs
            .buckets()
            .map(|(bound, count)| json!({"le_us": bound, "count": count}));
        Fields::answer(&style.columns, |out| {
            fields!(out, {
                "io": broker.store().disk().kind(),
                "data_directory": api.data_directory.to_string_lossy(),
                "segment_bytes": store.segment_bytes,
                "recycled_segments": store.recycled_segments,
                "damaged_records": store.damaged_records,
                "rebuilds": store.rebuilds,
                "replayed_bytes": store.replayed_bytes,
                "damage": damage.collect::<Json>(),
            });
            out.put_counts(&node.figures, STORE, style.node_figures);
            out.nest("sync_latency", |out| {
                // The values beside these are those since the start.
                out.put_details(&node.figures, RECENT_SYNCS, style.node_figures);
                fields!(out, {
                    "count": syncs.count(),
                    "p50_us": syncs.percentile_us(0.5),
                    "p90_us": syncs.percentile_us(0.9),
                    "p99_us": syncs.percentile_us(0.99),
                    "max_us": syncs.max_us,
                    "buckets": buckets.collect::<Json>(),
                });
            });
            Some(())
        })
    })
}

pub(super) async fn watermarks(call: Call<Monitor>) -> Outcome {
    call.api.with(|broker| {
        let node = broker.node_view(&call.by);
        Fields::answer(Columns::EVERYTHING, |out| {
            let store = &node.store;
            fields!(out, {"mem_used": store.memory_bytes, "disk_free": store.disk_free_bytes});
            limits(out, &node);
            Some(())
        })
    })
}

pub(super) async fn set_watermarks(call: Call<Administrator>, input: Input) -> Outcome {
    let entry = Entry::strict(&input.0, &[MEMORY, DISK])?;
    let [memory, disk] = RATIOS_MAX.map(|(name, ratio_max)| {
        let read = |json| watermark(json, ratio_max, call.api.config.memory_bytes);
        let limit = entry.get(name).map(read).transpose();
        limit.map_err(|cause| format!("{name}: {cause}"))
    });
    let (memory, disk) = (memory?, disk?);
    if memory.is_none() && disk.is_none() {
        return Err(ApiError::bad_request(format!("give {MEMORY} or {DISK}")));
    }
    (call.api).with(|broker| broker.set_watermarks(&call.by, memory, disk));
    Ok(no_content())
}

/// `memory_bytes` is what the configuration says to take for the machine's memory.
fn watermark(json: &Json, ratio_max: f64, memory_bytes: Option<u64>) -> Result<Watermark, String> {
    let entry = Entry::strict(json, &["relative", "absolute"])?;
    let size = entry.get("absolute").map(|size| match size {
        Json::String(text) => warren_config::parse_size(text),
        number => number.as_u64(),
    });
    match (entry.number::<f64>("relative")?, size) {
        (Some(ratio), None) if (0.0..=ratio_max).contains(&ratio) => Ok(match memory_bytes {
            Some(bytes) => Watermark::Absolute((bytes as f64 * ratio) as u64),
            None => Watermark::Relative(ratio),
        }),
        (None, Some(Some(size_bytes))) => Ok(Watermark::Absolute(size_bytes)),
        _ => Err(format!(
            "give either relative, from 0 to {ratio_max}, or absolute, such as 4096, 500MB or 2GiB"
        )),
    }
}
