//! Users, vhosts and their connections.

use super::*;

#[test]
fn deleting_a_user_closes_its_connections_and_returns_their_messages() -> Outcome {
    let (mut broker, guests) = start();
    add_user(&broker, "app", "");
    guests.queue("q", NONE)?;
    guests.fill("q", ["held"])?;
    let channel = Connection::open(broker.ports[0], "app", "app", "/")?.channel();
    channel.get("q")?;

    broker.http().delete("/users/app").expect(204);
    assert_refused(
        channel.sync(),
        "320 CONNECTION_FORCED - user 'app' is deleted",
    );
    assert_eq!(guests.depth("q")?, 1);
    broker.crash();
    assert_eq!(
        broker.http().column("/permissions", "user"),
        json!(["guest"])
    );
    assert_eq!(broker.http().column("/users", "name"), json!(["guest"]));
    Ok(())
}

#[test]
fn deleting_a_vhost_closes_its_connections_and_leaves_nothing_behind() -> Outcome {
    let mut broker = Broker::start("");
    let (http, before) = (broker.http(), broker.http().get("/definitions"));
    http.put("/vhosts/v", json!({"description": "Short-lived"}))
        .expect(201);
    http.put("/vhost-limits/v/max-queues", json!({"value": 9}))
        .expect(204);
    let policy = json!({"pattern": "", "definition": {"max-length": 5}});
    http.put("/policies/v/p", policy).expect(201);
    let topics = json!({"exchange": "amq.topic", "write": "", "read": ""});
    http.put("/topic-permissions/v/guest", topics).expect(201);
    let channel = Connection::open(broker.ports[0], "guest", "guest", "v")?.channel();
    channel.exchange("e", "fanout")?;
    channel.bound_queue("q", "e", "")?;
    channel.declare_queue("own", "exclusive", NONE)?;
    channel.fill("q", ["a", "b"])?;
    channel.consume("q")?.next();
    assert_has(
        &http.get("/overview"),
        json!({"queue_totals": {"messages": 2}}),
    );

    http.delete("/vhosts/v").expect(204);
    assert_refused(
        channel.sync(),
        "320 CONNECTION_FORCED - vhost 'v' is deleted",
    );
    let nothing = json!({"queue_totals": {"messages": 0}, "object_totals": {"consumers": 0}});
    assert_has(&http.get("/overview"), nothing);
    assert_eq!(http.get("/definitions"), before);
    broker.crash();
    assert_eq!(broker.http().get("/definitions"), before);
    Ok(())
}

#[test]
fn tags_and_password_change_separately() {
    let broker = Broker::start("");
    let (http, user) = (broker.http(), add_user(&broker, "app", "management"));
    http.put("/users/app", json!({"tags": ["monitoring"]}))
        .expect(204);
    assert_has(
        &user.get("/whoami"),
        json!({"name": "app", "tags": ["monitoring"]}),
    );
    let hash = &http.get("/auth/hash_password/new")["ok"];
    http.put("/users/app", json!({"password_hash": hash}))
        .expect(204);
    user.call("GET", "/whoami", NONE).expect(401);
    broker.http_as("app", "new").get("/nodes");
    http.put("/users/app", json!({"password_hash": ""}))
        .expect(204);
    for password in ["new", ""] {
        broker
            .http_as("app", password)
            .call("GET", "/whoami", NONE)
            .expect(401);
    }
}

#[test]
fn vhost_gives_its_default_type_to_new_durable_queues() {
    let mut broker = Broker::start("");
    let (http, durable) = (broker.http(), json!({"durable": true}));
    http.put("/queues/%2F/earlier", durable.clone()).expect(201);
    let details = json!({"default_queue_type": "quorum", "tags": "a, b"});
    http.put("/vhosts/%2F", details).expect(204);
    http.put("/vhosts/%2F", json!({"description": "Shop"}))
        .expect(204);

    broker.crash();
    let http = broker.http();
    let details =
        json!({"description": "Shop", "tags": ["a", "b"], "default_queue_type": "quorum"});
    assert_has(&http.get("/vhosts/%2F"), details);
    http.put("/queues/%2F/earlier", durable.clone()).expect(204);
    http.put("/queues/%2F/later", durable).expect(201);
    http.put("/queues/%2F/transient", NONE).expect(201);
    assert_eq!(
        http.column("/queues", "type"),
        json!(["classic", "quorum", "classic"])
    );
}

#[test]
fn connection_is_described_and_closed_with_a_reason() -> Outcome {
    let (broker, channel) = start();
    let http = broker.http();
    channel.queue("q", NONE)?;
    channel.fill("q", ["a", "b", "c"])?;
    channel.prefetch(2, false)?;
    let consumer = channel.consume_with("q", "", json!({"x-priority": 7}))?;
    consumer.next_bodies(2);

    let connection = &http.get("/connections")[0];
    let expected = json!({
        "user": "guest", "vhost": "/", "port": broker.ports[0], "state": "running", "channels": 1,
        "ssl": false, "auth_mechanism": "PLAIN", "client_properties": {"product": "AMQPRS"},
    });
    assert_has(connection, expected);
    assert!(
        connection["recv_oct"].as_u64() > Some(100) && connection["send_oct"].as_u64() > Some(100)
    );
    let expected = json!({
        "confirm": true, "prefetch_count": 2, "messages_unacknowledged": 2,
        "connection_details": {"name": connection["name"]},
        "message_stats": {"publish": 3, "confirm": 3, "deliver": 2},
        "consumer_details": [{"consumer_tag": consumer.tag, "arguments": {"x-priority": 7}}],
    });
    let name = segment(&http.column("/channels", "name")[0]);
    assert_has(&http.get(&format!("/channels/{name}")), expected);

    let path = format!("/connections/{}", segment(&connection["name"]));
    http.with_header("X-Reason", "moving house")
        .delete(&path)
        .expect(204);
    assert_refused(channel.sync(), "320 CONNECTION_FORCED - moving house");
    http.delete(&path).expect(404);
    Ok(())
}

#[test]
fn protected_vhost_cannot_be_deleted_whatever_else_is_said_about_it() {
    let mut broker = Broker::start("");
    let http = broker.http();
    let protected = json!({"name": "v", "metadata": {"protected_from_deletion": true}});
    let described = json!({"name": "v", "description": "Shop"});
    for vhost in [&protected, &described] {
        (http.post("/definitions", json!({"vhosts": [vhost]}))).expect(204);
    }
    http.put("/vhosts/v", json!({"tags": "a"})).expect(204);

    broker.crash();
    let http = broker.http();
    http.delete("/vhosts/v").expect_refusal(412, "protected");
    let expected = json!({"protected_from_deletion": true, "description": "Shop", "tags": ["a"]});
    assert_has(&http.get("/vhosts/v"), expected);
    assert_has(&http.get("/definitions")["vhosts"][1], protected);
    http.delete("/vhosts/v/deletion/protection").expect(204);
    http.delete("/vhosts/v").expect(204);
    http.post("/vhosts/v/deletion/protection", NONE).expect(404);
}

#[test]
fn log_says_who_changed_what_and_shows_no_secret() {
    let broker = Broker::start("");
    broker.http().get("/auth/hash_password/hunter2");
    let user = json!({"password": "hunter2"});
    broker.http().put("/users/a%0Ab", user).expect(201);
    broker.wait_for_log("PUT /api/users/a%0Ab by user \"guest\"");
    assert!(!broker.log().contains("hunter2"));
}
