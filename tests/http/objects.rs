//! Queues, exchanges, bindings, policies and their listings.

use super::*;

#[test]
fn declarations_are_durable_once_answered() {
    let mut broker = Broker::start("");
    let http = broker.http();
    let queue = json!({"durable": "true", "arguments": {"x-max-length": 5}});
    http.put("/queues/%2F/a%2Fb%20c", queue.clone()).expect(201);
    http.put("/queues/%2F/a%2Fb%20c", queue).expect(204);
    (http.put("/queues/%2F/a%2Fb%20c", NONE)).expect_refusal(400, "inequivalent arg 'durable'");
    http.put("/queues/%2F/fleeting", NONE).expect(201);
    let exchange = json!({"type": "topic", "durable": true});
    http.put("/exchanges/%2F/e", exchange).expect(201);
    let binding = json!({"routing_key": "#"});
    http.post("/bindings/%2F/e/e/q/a%2Fb%20c", binding)
        .expect(201);
    let policy = json!({"pattern": "^a", "priority": "2", "definition": {"message-ttl": 9}});
    http.put("/policies/%2F/p", policy).expect(201);

    broker.crash();
    let http = broker.http();
    let expected = json!([{
        "name": "a/b c", "vhost": "/", "type": "classic", "durable": true, "policy": "p",
        "arguments": {"x-max-length": 5}, "effective_policy_definition": {"message-ttl": 9},
    }]);
    assert_has(&http.get("/queues"), expected);
    let keys = http.column("/queues/%2F/a%2Fb%20c/bindings", "properties_key");
    assert_eq!(keys, json!(["a%2Fb+c", "%23"]));
    assert_has(
        &http.get("/policies/%2F/p"),
        json!({"priority": 2, "apply-to": "all"}),
    );
}

#[test]
fn deletion_needs_the_object_and_keeps_to_its_conditions() -> Outcome {
    let (broker, channel) = start();
    let http = broker.http();
    channel.exchange("e", "fanout")?;
    channel.bound_queue("q", "e", "")?;
    channel.fill("q", ["one"])?;
    (http.delete("/exchanges/%2F/e?if-unused=true")).expect_refusal(400, "in use");
    (http.delete("/queues/%2F/q?if-empty=true")).expect_refusal(400, "not empty");
    http.delete("/exchanges/%2F/amq.direct").expect(401);
    http.delete("/queues/%2F/q/contents").expect(204);
    for path in ["/queues/%2F/q?if-empty=true", "/exchanges/%2F/e"] {
        http.delete(path).expect(204);
        http.delete(path).expect(404);
    }
    Ok(())
}

#[test]
fn each_binding_is_found_at_its_location() {
    let broker = Broker::start("");
    let (http, between) = (broker.http(), "/bindings/%2F/e/amq.headers/q");
    http.put("/queues/%2F/q", NONE).expect(201);
    for key in ["", "~", "a b/c+%é"] {
        for arguments in [json!({}), json!({"a": 1}), json!({"a": 2})] {
            let binding = json!({"routing_key": key, "arguments": arguments});
            http.post(&format!("{between}/q"), binding).expect(201);
        }
    }
    let bindings = http.get(&format!("{between}/q"));
    assert_eq!(bindings.as_array().unwrap().len(), 9);
    for binding in bindings.as_array().unwrap() {
        let path = format!("{between}/q/{}", segment(&binding["properties_key"]));
        assert_eq!(http.get(&path), *binding);
        http.delete(&path).expect(204);
    }
    assert_eq!(http.get(&format!("{between}/q")), json!([]));
    let answer = http.post(&format!("{between}/q"), json!({"routing_key": "a b"}));
    assert!(answer.head.contains("location: q/a%2bb\r"), "{answer:?}");
}

#[test]
fn listing_is_filtered_sorted_paged_and_cut_to_columns() -> Outcome {
    let (broker, channel) = start();
    let http = broker.http();
    let name = |number: usize| format!("q{number:04}");
    let queues = Json::from_iter((0..1234).map(|it| json!({"name": name(it)})));
    http.post("/definitions/%2F", json!({"queues": queues}))
        .expect(204);
    channel.fill("q0007", ["a"; 10])?;
    channel.fill("q0900", ["a"; 9])?;

    assert_eq!(
        http.column("/queues", "name"),
        Json::from_iter((0..1234).map(name))
    );
    let page = http.get("/queues/%2F?page=13&page_size=100&columns=name");
    let counts = json!({"page": 13, "page_count": 13, "item_count": 34, "total_count": 1234});
    assert_has(&page, counts);
    assert_eq!(page["items"][0], json!({"name": "q1200"}));
    for (query, names) in [
        (
            "sort=messages&sort_reverse=true",
            json!(["q0007", "q0900", "q1233"]),
        ),
        (
            "sort=message_stats.publish&sort_reverse=true",
            json!(["q0007", "q0900", "q1233"]),
        ),
        (
            "sort=name&sort_reverse=true",
            json!(["q1233", "q1232", "q1231"]),
        ),
        ("sort=no.such.field", json!(["q0000", "q0001", "q0002"])),
        ("name=Q123", json!(["q1230", "q1231", "q1232"])),
        (
            "name=%5Eq.00%5B7%5D&use_regex=true",
            json!(["q0007", "q1007"]),
        ),
        ("name=none", json!([])),
    ] {
        assert_eq!(
            http.column(&format!("/queues?page=1&page_size=3&{query}"), "name"),
            names,
            "{query}"
        );
    }
    let columns = "name,paging.alpha,arguments.x-queue-type,message_stats.publish";
    let expected = json!({
        "name": "q0900", "paging": {"alpha": http.get("/queues/%2F/q0900")["messages_ram"]},
        "arguments": {"x-queue-type": "classic"}, "message_stats": {"publish": 9},
    });
    assert_eq!(
        http.get(&format!("/queues/%2F/q0900?columns={columns}")),
        expected
    );
    Ok(())
}

#[test]
fn limits_set_over_http_hold_for_clients() {
    let broker = Broker::start("");
    let http = broker.http();
    let path = "/vhost-limits/%2F/max-connections";
    http.put(path, json!({"value": "0"})).expect(204);
    let limits = json!([{"vhost": "/", "value": {"max-connections": 0}}]);
    assert_eq!(http.get("/vhost-limits"), limits);
    assert_refused(broker.socket().log_in(&Login::default()), "530");
    // An operator's own requests are not connections.
    http.put("/queues/%2F/q", NONE).expect(201);
    http.delete(path).expect(204);
    broker.raw();
}

#[test]
fn policy_is_answered_once_it_has_reached_every_queue() {
    let broker = Broker::start("");
    let http = broker.http();
    let queues = Json::from_iter((0..3000).map(|it| json!({"name": format!("q{it}")})));
    (http.post("/definitions/%2F", json!({"queues": queues}))).expect(204);
    let policy = json!({"pattern": "", "definition": {"max-length": 5}});
    http.put("/policies/%2F/p", policy).expect(201);
    assert_eq!(http.get("/queues/%2F/q0")["policy"], "p");
    assert_eq!(
        http.column("/queues", "policy"),
        Json::from(vec!["p"; 3000])
    );
}

#[test]
fn requests_that_would_do_harm_or_nothing_are_refused() {
    let broker = Broker::start("");
    let http = broker.http();
    let columns = format!("/queues?columns={}", "a,".repeat(300));
    (http.call("GET", &columns, NONE)).expect_refusal(400, "at most 256 columns");
    let policy = json!({"pattern": "", "definition": {"max-length": "5"}});
    (http.put("/policies/%2F/p", policy)).expect_refusal(400, "its type is longstr");
    let limits = json!({"value": {"max-queues": 1}});
    (http.put("/parameters/vhost-limits/%2F/other", limits)).expect_refusal(400, "called limits");
    let headers = json!({"headers": {"big": "x".repeat(200_000)}});
    let message = json!({"routing_key": "", "payload": "", "properties": headers});
    (http.post("/exchanges/%2F/amq.fanout/publish", message)).expect_refusal(400, "fit a frame");
}

#[test]
fn certificates_are_reported_once_they_expire_within_the_time_given() {
    let mut broker = Broker::new(
        "listeners.ssl.default = 127.0.0.1:0\nssl_options.certfile = {dir}/own.pem\n\
         ssl_options.keyfile = {dir}/own.key",
    );
    let (key, mut fields) = (
        rcgen::KeyPair::generate().unwrap(),
        rcgen::CertificateParams::default(),
    );
    fields.not_after = rcgen::date_time_ymd(2200, 1, 2);
    broker.write("own.pem", fields.self_signed(&key).unwrap().pem());
    broker.write("own.key", key.serialize_pem());
    broker.launch();

    let check = |within: &str| {
        let path = format!("/health/checks/certificate-expiration/{within}");
        broker.http().call("GET", &path, NONE)
    };
    check("4/weeks").expect(200);
    check("4/hours").expect(400);
    let expired = json!([{
        "protocol": "amqp/ssl", "port": broker.ports[1],
        "certfile_expires_on": ["2200-01-02T00:00:00Z"],
    }]);
    assert_has(&check("200/years").expect(503)["expired"], expired);
}
