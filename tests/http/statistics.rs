//! Counts, rates and their history.

use super::*;

#[test]
fn counts_are_current_and_outlast_the_channels_that_made_them() -> Outcome {
    let (mut broker, channel) = start();
    let http = broker.http();
    channel.bound_queue("q", "amq.fanout", "")?;
    channel.fill("q", ["a", "bb", "ccc", "dddd"])?;
    channel.publish("amq.fanout", "", "eeeee")?;
    channel.publish("amq.direct", "nowhere", "")?;
    let reader = broker.channel();
    reader.ack(reader.get("q")?.tag)?;
    reader.get("q")?;
    channel.close();

    let lengths = json!({"messages": 4, "messages_ready": 3, "messages_unacknowledged": 1});
    let queue = http.get("/queues/%2F/q");
    assert_has(&queue, lengths.clone());
    assert_has(
        &queue,
        json!({"message_bytes": 14, "message_stats": {"publish": 5, "get": 2, "ack": 1}}),
    );
    let paging = queue["paging"].as_object().unwrap().values();
    assert_eq!(paging.filter_map(Json::as_u64).sum::<u64>(), 3);
    assert!(queue["oldest_message_age_ms"].is_u64());
    let flow = json!({"publish": 6, "drop_unroutable": 1, "deliver_get": 2, "ack": 1});
    assert_has(
        &http.get("/overview"),
        json!({"queue_totals": lengths, "message_stats": flow}),
    );
    assert_has(
        &http.get("/vhosts/%2F"),
        json!({"messages": 4, "message_stats": flow}),
    );
    let routing = json!({"message_stats": {"publish_in": 1, "publish_out": 1}});
    assert_has(&http.get("/exchanges/%2F/amq.fanout"), routing);

    let total =
        |broker: &Broker| broker.http().get("/overview")["queue_totals"]["messages"].clone();
    reader.ack(2)?;
    reader.sync()?;
    assert_eq!(total(&broker), 3);
    let ready = broker.restart().depth("q")?;
    assert_eq!(total(&broker), ready);
    broker.channel().purge("q")?;
    assert_eq!(total(&broker), 0);
    Ok(())
}

#[test]
fn rates_have_history() -> Outcome {
    let (broker, channel) = start();
    let http = broker.http();
    channel.queue("q", NONE)?;
    channel.fill("q", ["a"; 50])?;
    let history = "msg_rates_age=60&msg_rates_incr=5&node_stats_age=60&node_stats_incr=5";
    let details =
        |path| http.get(&format!("{path}?{history}"))["message_stats"]["publish_details"].clone();
    wait_until("a sample has them all", || {
        details("/overview")["samples"][0]["sample"] == 50
    });

    for path in ["/overview", "/vhosts/%2F", "/queues/%2F/q"] {
        let details = details(path);
        let [newest, earlier, ..] = &details["samples"].as_array().unwrap()[..] else {
            panic!("{path}: {details}");
        };
        let change = |field| newest[field].as_f64().unwrap() - earlier[field].as_f64().unwrap();
        assert_eq!(newest["sample"], 50, "{path}");
        assert_eq!(change("timestamp"), 5000.0);
        assert_eq!(details["rate"], change("sample") / 5.0);
    }
    let storage = http.get(&format!("/storage?{history}"));
    let syncs = &storage["sync_latency"];
    assert!(
        syncs["count"].as_u64() > Some(0) && syncs["p50_us"].as_u64() <= syncs["max_us"].as_u64()
    );
    assert!(storage["live_bytes_details"]["samples"][0]["sample"].as_u64() > Some(0));
    assert!(["io_uring", "plain"].contains(&storage["io"].as_str().unwrap()));
    Ok(())
}
