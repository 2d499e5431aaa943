//! `status` and `cluster_status`, with those of rabbitmqctl's sections and keys that apply.

use serde_json::{Value as Json, json};

use crate::error::Outcome;
use crate::session::Session;
use crate::text::{items, plain};

pub(super) fn print_node(session: &Session) -> Outcome {
    let overview = session.get(&["overview"])?;
    let name = plain(&overview["node"]);
    session
        .output
        .inform(format_args!("Status of node {name} ..."));
    let node = session.get(&["nodes", &name])?;
    let vhost_count = session.list(&["vhosts"], &["name"])?.len();
    let totals = &overview["object_totals"];
    let uptime_seconds = node["uptime"].as_u64().map(|uptime_ms| uptime_ms / 1000);
    let gigabytes = |field: &str| format!("{:.4} gb", node[field].as_f64().unwrap_or(0.0) / 1e9);

    let mut report = Report::default();
    report.section(
        "Runtime",
        [
            format!("OS PID: {}", plain(&node["os_pid"])),
            format!("Uptime (seconds): {}", json!(uptime_seconds)),
            format!("Product: {}", product(&overview)),
            format!("RabbitMQ version: {}", plain(&overview["rabbitmq_version"])),
            format!("Node name: {name}"),
        ],
    );
    report.section(
        "Data directory",
        [format!("Node data directory: {}", plain(&node["db_dir"]))],
    );
    report.section("Alarms", alarms(&node).iter().map(describe_alarm));
    report.section(
        "Memory",
        [
            format!("Total memory used: {}", gigabytes("mem_used")),
            format!("Memory high watermark setting: {}", gigabytes("mem_limit")),
        ],
    );
    report.section(
        "Free Disk Space",
        [
            format!(
                "Low free disk space watermark: {}",
                gigabytes("disk_free_limit")
            ),
            format!("Free disk space: {}", gigabytes("disk_free")),
        ],
    );
    report.section(
        "Totals",
        [
            format!("Connection count: {}", totals["connections"]),
            format!("Queue count: {}", totals["queues"]),
            format!("Virtual host count: {vhost_count}"),
        ],
    );
    let listeners = listeners(&overview);
    report.section(
        "Listeners",
        listeners
            .iter()
            .map(|it| format!("Interface: {}", describe_listener(it))),
    );

    let json = json!({
        "node": name,
        "pid": plain(&node["os_pid"]).parse::<u64>().ok(),
        "uptime": uptime_seconds,
        "product_name": overview["product_name"],
        "product_version": overview["product_version"],
        "rabbitmq_version": overview["rabbitmq_version"],
        "data_directory": node["db_dir"],
        "alarms": alarms(&node),
        "memory": {"total": {"rss": node["mem_used"]}},
        "vm_memory_high_watermark_limit": node["mem_limit"],
        "disk_free": node["disk_free"],
        "disk_free_limit": node["disk_free_limit"],
        "totals": {
            "connection_count": totals["connections"],
            "queue_count": totals["queues"],
            "virtual_host_count": vhost_count,
        },
        "listeners": listeners,
    });
    session.output.result(json, &report.lines)
}

pub(super) fn print_cluster(session: &Session) -> Outcome {
    let overview = session.get(&["overview"])?;
    let name = plain(&overview["node"]);
    session
        .output
        .inform(format_args!("Cluster status of node {name} ..."));
    let nodes = session.list(
        &["nodes"],
        &["name", "running", "mem_alarm", "disk_free_alarm"],
    )?;
    let all = Vec::from_iter(nodes.iter().map(|node| plain(&node["name"])));
    let running = nodes.iter().filter(|node| node["running"] == true);
    let running = Vec::from_iter(running.map(|node| plain(&node["name"])));
    let alarms = Vec::from_iter(nodes.iter().flat_map(alarms));
    let listeners = listeners(&overview);

    let mut report = Report::default();
    report.section(
        "Basics",
        [format!(
            "Cluster name: {}",
            plain(&overview["cluster_name"])
        )],
    );
    report.section("Disk Nodes", all.iter().map(ToString::to_string));
    report.section("Running Nodes", running.iter().map(ToString::to_string));
    report.section("Versions", [format!("{name}: {}", product(&overview))]);
    report.section("Alarms", alarms.iter().map(describe_alarm));
    report.section("Network Partitions", []);
    let describe = |it: &Json| {
        format!(
            "Node: {}, interface: {}",
            plain(&it["node"]),
            describe_listener(it)
        )
    };
    report.section("Listeners", listeners.iter().map(describe));

    let json = json!({
        "cluster_name": overview["cluster_name"],
        "disk_nodes": all,
        "ram_nodes": [],
        "running_nodes": running,
        "alarms": alarms,
        "partitions": {},
        "listeners": {&*name: listeners},
    });
    session.output.result(json, &report.lines)
}

#[derive(Default)]
struct Report {
    lines: Vec<String>,
}

impl Report {
    fn section(&mut self, title: &str, lines: impl IntoIterator<Item = String>) {
        if !self.lines.is_empty() {
            self.lines.push(String::new());
        }
        self.lines.extend([title.to_owned(), String::new()]);
        let mut lines = lines.into_iter();
        self.lines.push(lines.next().unwrap_or("(none)".to_owned()));
        self.lines.extend(lines);
    }
}

fn product(overview: &Json) -> String {
    format!(
        "{} {}",
        plain(&overview["product_name"]),
        plain(&overview["product_version"])
    )
}

fn alarms(node: &Json) -> Vec<Json> {
    let kinds = [("mem_alarm", "memory"), ("disk_free_alarm", "disk")].into_iter();
    let alarm = |(_, resource)| json!({"type": "resource_limit", "resource": resource, "node": node["name"]});
    kinds
        .filter(|(field, _)| node[field] == true)
        .map(alarm)
        .collect()
}

fn describe_alarm(alarm: &Json) -> String {
    let resource = if alarm["resource"] == "disk" {
        "Free disk space"
    } else {
        "Memory"
    };
    format!("{resource} alarm on node {}", plain(&alarm["node"]))
}

fn listeners(overview: &Json) -> Vec<Json> {
    let reshape = |it: &Json| json!({"node": it["node"], "interface": it["ip_address"], "port": it["port"], "protocol": it["protocol"]});
    items(&overview["listeners"]).iter().map(reshape).collect()
}

fn describe_listener(listener: &Json) -> String {
    let [interface, port, protocol] =
        ["interface", "port", "protocol"].map(|it| plain(&listener[it]));
    format!("{interface}, port: {port}, protocol: {protocol}")
}
