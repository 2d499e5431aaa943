//! Publishing, getting, browsing, moving and deleting messages, and backups.

use super::*;

const PUBLISH: &str = "/exchanges/%2F/amq.default/publish";

fn get(http: &Http, queue: &str, ackmode: &str) -> Json {
    let request = json!({"count": "10", "ackmode": ackmode, "encoding": "auto"});
    http.post(&format!("/queues/%2F/{queue}/get"), request)
        .expect(200)
}

fn payloads(messages: &Json) -> Json {
    let messages = messages.as_array().unwrap().iter();
    messages.map(|it| it["payload"].clone()).collect()
}

/// Starts a job, and returns how it ended.
fn run(http: &Http, path: &str, request: Json) -> Json {
    let job = format!("/jobs/{}", http.post(path, request).expect(202)["id"]);
    wait_until("the job ends", || http.get(&job)["state"] != "running");
    http.get(&job)
}

#[test]
fn published_message_survives_a_crash_with_every_property() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("q", NONE)?;
    let properties = json!({
        "content_type": "a", "content_encoding": "b", "delivery_mode": 2, "priority": 3,
        "headers": {"number": 1, "nested": {"list": [true, 1.5, "é", null]}},
        "correlation_id": "c", "reply_to": "d", "expiration": "600000", "message_id": "e",
        "timestamp": 1_700_000_000, "type": "f", "user_id": "guest", "app_id": "g", "cluster_id": "h",
    });
    let binary = json!({"properties": properties, "payload": "/wA=", "payload_encoding": "base64"});
    let text = json!({"properties": {"delivery_mode": 2}, "payload": "né"});
    for mut message in [binary.clone(), text.clone()] {
        message["routing_key"] = "q".into();
        assert_eq!(
            broker.http().post(PUBLISH, message).expect(200),
            json!({"routed": true})
        );
    }

    broker.crash();
    let http = broker.http();
    assert_has(&get(&http, "q", "ack_requeue_true"), json!([binary, text]));
    let request = json!({"count": 2, "ackmode": "ack_requeue_false", "truncate": 2});
    let expected =
        json!({"payload": "n", "payload_bytes": 3, "redelivered": true, "message_count": 0});
    assert_has(
        &http.post("/queues/%2F/q/get", request).expect(200)[1],
        expected,
    );
    assert_eq!(broker.crash().depth("q")?, 0);
    Ok(())
}

#[test]
fn publish_says_what_became_of_the_message() -> Outcome {
    let (broker, channel) = start();
    let http = broker.http();
    channel.queue(
        "full",
        json!({"x-max-length": 0, "x-overflow": "reject-publish"}),
    )?;
    let publish = |key, properties| {
        http.post(
            PUBLISH,
            json!({"routing_key": key, "payload": "", "properties": properties}),
        )
    };
    assert_eq!(
        publish("nowhere", json!([])).expect(200),
        json!({"routed": false})
    );
    publish("full", NONE).expect_refusal(400, "queue limits");
    publish("q", json!({"priority": 256})).expect_refusal(400, "priority");
    publish("q", json!({"colour": "red"})).expect_refusal(400, "colour");
    publish("q", json!({"user_id": "other"})).expect_refusal(400, "user_id");
    let message = json!({"routing_key": "", "payload": ""});
    http.post("/exchanges/%2F//publish", message.clone())
        .expect(200);
    http.post("/exchanges/%2F/missing/publish", message)
        .expect(404);
    Ok(())
}

#[test]
fn watermark_raises_an_alarm_that_stops_publishing_and_not_getting() -> Outcome {
    let (broker, channel) = start();
    let (http, message) = (broker.http(), json!({"routing_key": "q", "payload": "x"}));
    channel.queue("dead", NONE)?;
    channel.queue(
        "q",
        json!({"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "dead"}),
    )?;
    http.post(PUBLISH, message.clone()).expect(200);

    let limit = |size| json!({"disk_free_limit": {"absolute": size}});
    http.put("/watermarks", limit("1000TB")).expect(204);
    assert_has(
        &http.get("/nodes")[0],
        json!({"disk_free_alarm": true, "mem_alarm": false}),
    );
    let check = http.call("GET", "/health/checks/alarms", NONE).expect(503);
    assert_has(
        &check,
        json!({"status": "failed", "alarms": [{"resource": "disk"}]}),
    );
    http.post(PUBLISH, message.clone())
        .expect_refusal(503, "alarm");
    assert_eq!(
        payloads(&get(&http, "q", "reject_requeue_false")),
        json!(["x"])
    );

    http.put("/watermarks", limit("1MB")).expect(204);
    assert_eq!(http.get("/watermarks")["disk_free_limit"], 1_000_000);
    http.post(PUBLISH, message).expect(200);
    channel.wait_for_depth("dead", 1);
    let excess = json!({"vm_memory_high_watermark": {"relative": 2}});
    http.put("/watermarks", excess)
        .expect_refusal(400, "from 0 to 1");
    Ok(())
}

#[test]
fn selection_is_browsed_moved_and_deleted() -> Outcome {
    let (broker, channel) = start();
    let http = broker.http();
    channel.queue("q", NONE)?;
    channel.queue("other", NONE)?;
    for number in 0..6 {
        let properties = with_headers(json!({"parity": number % 2}));
        channel.publish_with("", "q", properties, &format!("body {number}"))?;
    }
    channel.wait_for_depth("q", 6);
    let browse = |request| http.post("/queues/%2F/q/browse", request).expect(200);
    let odd = json!({"headers": {"parity": 1}});

    let page = browse(json!({"offset": 1, "count": 2}));
    assert_eq!(
        (payloads(&page["messages"]), &page["more"]),
        (json!(["body 1", "body 2"]), &json!(true))
    );
    let last = browse(json!({"filter": odd, "offset": 2, "truncate": 4}));
    assert_has(
        &last,
        json!({"more": false, "messages": [{"payload": "body", "payload_bytes": 6}]}),
    );
    assert_eq!(
        browse(json!({"filter": {"until_ms": 1}}))["messages"],
        json!([])
    );

    let slip = json!({"only": {"body": "2"}});
    http.post("/queues/%2F/q/delete", slip)
        .expect_refusal(400, "unknown field");
    let deleted = run(
        &http,
        "/queues/%2F/q/delete",
        json!({"ids": [page["messages"][1]["id"]]}),
    );
    assert_has(
        &deleted,
        json!({"kind": "delete", "state": "done", "affected": 1}),
    );
    let moved = run(
        &http,
        "/queues/%2F/q/move",
        json!({"filter": odd, "count": 2, "to_queue": "other"}),
    );
    assert_has(
        &moved,
        json!({"state": "done", "affected": 2, "user": "guest", "queue": "q"}),
    );
    assert_eq!(channel.drain("q")?, ["body 0", "body 4", "body 5"]);
    assert_eq!(channel.drain("other")?, ["body 1", "body 3"]);
    Ok(())
}

#[test]
fn backup_opens_as_a_data_directory() -> Outcome {
    let (broker, channel) = start();
    channel.queue("q", NONE)?;
    channel.fill("q", ["kept"])?;
    let mut copy = Broker::new("");
    let request = json!({"directory": copy.data_directory});
    assert_eq!(
        run(&broker.http(), "/backup", request.clone())["state"],
        "done"
    );
    copy.launch();
    assert_eq!(copy.channel().drain("q")?, ["kept"]);
    broker.http().post("/backup", request).expect(400);
    Ok(())
}
