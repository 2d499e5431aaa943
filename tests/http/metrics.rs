//! Metrics for Prometheus.

use super::*;

#[track_caller]
fn scrape(broker: &Broker, path: &str, lines: &[&str]) -> String {
    let http = Http::anonymous(broker.ports_for("Prometheus")[0]);
    let text = http.send(&format!("GET /metrics{path}"), "").body;
    for line in lines {
        assert!(text.lines().any(|it| it == *line), "no {line} in\n{text}");
    }
    text
}

#[test]
fn metrics_are_summed_or_given_per_object_with_names_escaped() -> Outcome {
    let (broker, channel) = start_with("prometheus.tcp.port = 0");
    let awkward = "a\"b\\c\nd";
    broker
        .http()
        .put(&format!("/queues/%2F/{}", segment(&awkward.into())), NONE)
        .expect(201);
    channel.queue("q", NONE)?;
    channel.fill(awkward, ["a"])?;
    channel.fill("q", ["b", "c"])?;
    channel.get("q")?;

    let summed = scrape(
        &broker,
        "",
        &[
            "rabbitmq_queues 2",
            "rabbitmq_queue_messages_ready 2",
            "rabbitmq_queue_messages_unacked 1",
            "rabbitmq_channel_messages_unacked 1",
            "rabbitmq_global_messages_received_total 3",
            "rabbitmq_alarms_memory_used_watermark 0",
            "warren_storage_damaged_records_total 0",
            "# TYPE warren_storage_sync_seconds histogram",
        ],
    );
    assert!(!summed.contains("queue="));
    scrape(
        &broker,
        "/per-object",
        &[
            r#"rabbitmq_queue_messages{vhost="/",queue="a\"b\\c\nd"} 1"#,
            r#"rabbitmq_queue_get_ack_total{vhost="/",queue="q"} 1"#,
            r#"rabbitmq_exchange_messages_published_total{vhost="/",exchange=""} 3"#,
        ],
    );
    let detailed = scrape(
        &broker,
        "/detailed?family=queue_coarse_metrics&vhost=%2F",
        &[r#"rabbitmq_detailed_queue_messages_ready{vhost="/",queue="q"} 1"#],
    );
    assert!(!detailed.contains("consumers"));
    assert!(scrape(&broker, "/detailed?family=other", &[]).contains("there is no family"));
    Ok(())
}

#[test]
fn metrics_are_off_until_configured() {
    assert!(Broker::start("").ports_for("Prometheus").is_empty());
}
