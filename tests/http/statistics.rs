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

#[test]
fn detailed_rates_say_where_messages_come_from_and_go_to() -> Outcome {
    for mode in ["basic", "detailed"] {
        let (broker, channel) = start_with(&format!("management.rates_mode = {mode}"));
        let http = broker.http();
        channel.bound_queue("q", "amq.fanout", "")?;
        channel.fill("q", ["a", "b"])?;
        channel.publish("amq.fanout", "", "c")?;
        channel.ack(channel.get("q")?.tag)?;
        channel.consume("q")?.next_bodies(2);

        let name = &http.column("/channels", "name")[0];
        let (queue, by) = (json!({"vhost": "/", "name": "q"}), json!({"name": name}));
        let delivered = json!({"get": 1, "deliver": 2, "ack": 1});
        let published = json!([
            {"exchange": {"name": ""}, "stats": {"publish": 2}},
            {"exchange": {"name": "amq.fanout"}, "stats": {"publish": 1}},
        ]);
        let (channel, exchange) = (
            format!("/channels/{}", segment(name)),
            "/exchanges/%2F/amq.fanout",
        );
        for (path, field, expected) in [
            ("/queues/%2F/q", "incoming", published.clone()),
            (
                "/queues/%2F/q",
                "deliveries",
                json!([{"channel_details": by, "stats": delivered}]),
            ),
            (
                exchange,
                "incoming",
                json!([{"channel_details": by, "stats": {"publish": 1}}]),
            ),
            (
                exchange,
                "outgoing",
                json!([{"queue": queue, "stats": {"publish": 1}}]),
            ),
            (&channel, "publishes", published),
            (
                &channel,
                "deliveries",
                json!([{"queue": queue, "stats": delivered}]),
            ),
        ] {
            let expected = if mode == "basic" { json!([]) } else { expected };
            assert_has(&http.get(path)[field], expected);
        }
    }
    Ok(())
}

#[test]
fn queue_tells_what_is_persistent_and_the_timestamp_of_a_head_on_disk() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("q", NONE)?;
    let stamped = persistent().with_timestamp(1234).finish();
    channel.publish_with("", "q", stamped, "first")?;
    channel.publish_with("", "q", Properties::default(), "fleeting")?;
    channel.wait_for_depth("q", 2);
    let expected = json!({
        "messages_persistent": 1, "message_bytes_persistent": 5, "message_bytes_ram": 13,
        "head_message_timestamp": 1234, "consumer_capacity": 0.0,
    });
    assert_has(&broker.http().get("/queues/%2F/q"), expected);

    let channel = broker.restart();
    let (http, field) = (broker.http(), "head_message_timestamp");
    assert_eq!(
        http.column(&format!("/queues?columns={field}"), field),
        json!([1234])
    );
    let _consumer = channel.consume("q")?;
    wait_until("the consumer has had room", || {
        http.get("/queues/%2F/q")["consumer_capacity"].as_f64() > Some(0.0)
    });
    Ok(())
}
