//! Users, vhosts and permissions.

use warren_routing::Table;

use crate::support::*;

/// `test12`, hashed by RabbitMQ's recipe with SHA-256.
const HASH: &str = "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR";

fn shop() -> Broker {
    let all = |user, vhost| json!({"user": user, "vhost": vhost, "configure": ".*", "write": ".*", "read": ".*"});
    let mut broker = Broker::with_definitions(
        "",
        &json!({
            "vhosts": [{"name": "/"}, {"name": "shop"}],
            "users": [
                {"name": "admin", "password_hash": HASH, "tags": ["impersonator"]},
                {"name": "app", "password_hash": HASH, "tags": []},
            ],
            "permissions": [
                all("admin", "/"),
                all("admin", "shop"),
                {"user": "app", "vhost": "shop", "configure": "^app", "write": "^(?!amq\\.default|orders)", "read": "^(app|events)"},
            ],
            "topic_permissions": [
                {"user": "app", "vhost": "shop", "exchange": "events", "write": "^{username}\\.", "read": "^{vhost}\\."},
            ],
            "exchanges": [{"vhost": "shop", "name": "events", "type": "topic"}],
            "queues": [{"vhost": "shop", "name": "orders"}],
            "bindings": [
                {"vhost": "shop", "source": "events", "destination": "orders", "destination_type": "queue", "routing_key": "#"},
            ],
        }),
    );
    broker.launch();
    broker
}

fn log_in(broker: &Broker, user: &str, vhost: &str) -> Channel {
    Connection::open(broker.ports[0], user, "test12", vhost)
        .unwrap()
        .channel()
}

#[test]
fn wrong_password_is_refused_and_never_logged() {
    let broker = Broker::start("");
    for login in [
        Login::plain("guest", "hunter2"),
        Login::plain("nobody", "hunter2"),
    ] {
        assert_refused(
            broker.socket().log_in(&login),
            "403 ACCESS_REFUSED - Login was refused using authentication mechanism PLAIN.",
        );
    }
    let without_capability = Login {
        capabilities: &[],
        ..Login::plain("guest", "hunter2")
    };
    assert_refused(broker.socket().log_in(&without_capability), "hung up");
    assert!(!broker.log().contains("hunter2"));
}

#[test]
fn user_name_cannot_forge_a_log_line() {
    let broker = Broker::start("");
    assert_refused(
        broker
            .socket()
            .log_in(&Login::plain("a\nforged\u{1b}", "x")),
        "403",
    );
    broker.wait_for_log("forged");
    assert!(!broker.log().contains("\nforged") && !broker.log().contains('\u{1b}'));
}

#[test]
fn amqplain_logs_in() -> Outcome {
    let broker = Broker::start("");
    let mut response = Vec::new();
    Table::from_iter([("LOGIN", "guest"), ("PASSWORD", "guest")]).encode_fields(&mut response);
    broker
        .socket()
        .log_in(&Login {
            mechanism: "AMQPLAIN",
            response,
            ..Login::default()
        })
        .map(drop)
}

#[test]
fn configured_default_user_replaces_guest() -> Outcome {
    let broker = Broker::start(
        "default_user = app\ndefault_pass = test12\ndefault_vhost = shop\ndefault_permissions.configure = ^app",
    );
    assert_refused(broker.socket().log_in(&Login::default()), "403");
    let channel = log_in(&broker, "app", "shop");
    channel.queue("app-1", NONE)?;
    assert_refused(channel.queue("other", NONE), "403");
    Ok(())
}

#[test]
fn vhosts_are_apart_and_need_permission() -> Outcome {
    let broker = shop();
    log_in(&broker, "admin", "shop").depth("orders")?;
    assert_refused(log_in(&broker, "admin", "/").depth("orders"), "404");
    let open = |vhost: &str| {
        broker.socket().log_in(&Login {
            vhost: vhost.into(),
            ..Login::plain("app", "test12")
        })
    };
    assert_refused(
        open("/"),
        "530 NOT_ALLOWED - access to vhost '/' refused for user 'app'",
    );
    assert_refused(open("missing"), "530 NOT_ALLOWED - vhost missing not found");
    Ok(())
}

#[test]
fn each_operation_needs_its_permission() -> Outcome {
    let broker = shop();
    let app = || log_in(&broker, "app", "shop");
    let refused = |access: &str, resource: &str| {
        format!(
            "403 ACCESS_REFUSED - {access} access to {resource} in vhost 'shop' refused for user 'app'"
        )
    };
    app().bound_queue("app-1", "events", "shop.#")?;
    assert_refused(
        app().queue("orders", NONE),
        &refused("configure", "queue 'orders'"),
    );
    assert_refused(
        app().delete_queue("orders", ""),
        &refused("configure", "queue 'orders'"),
    );
    assert_refused(
        app().delete_exchange("events", ""),
        &refused("configure", "exchange 'events'"),
    );
    assert_refused(app().drain("orders"), &refused("read", "queue 'orders'"));
    assert_refused(app().purge("orders"), &refused("read", "queue 'orders'"));
    assert_refused(
        app().consume("orders").map(drop),
        &refused("read", "queue 'orders'"),
    );
    assert_refused(
        app().bind("orders", "events", "shop.#", NONE),
        &refused("write", "queue 'orders'"),
    );
    assert_refused(
        app().bind("app-1", "amq.fanout", "", NONE),
        &refused("read", "exchange 'amq.fanout'"),
    );
    assert_refused(
        app().fill("orders", ["m"]),
        &refused("write", "exchange 'amq.default'"),
    );

    // Otherwise these would be ways to write to an exchange without permission.
    let through_dead_letters = app().queue("app-2", json!({"x-dead-letter-exchange": "orders"}));
    assert_refused(through_dead_letters, &refused("write", "exchange 'orders'"));
    let through_alternate = app().declare_exchange(
        "app-3",
        "direct",
        "",
        json!({"alternate-exchange": "orders"}),
    );
    assert_refused(through_alternate, &refused("write", "exchange 'orders'"));
    Ok(())
}

#[test]
fn topic_permissions_limit_routing_keys() -> Outcome {
    let broker = shop();
    let app = || log_in(&broker, "app", "shop");
    let refused = |access: &str, key: &str| {
        format!(
            "403 ACCESS_REFUSED - {access} access to topic '{key}' in exchange 'events' in vhost 'shop' refused for user 'app'"
        )
    };
    assert_refused(
        app().bound_queue("app-1", "events", "#"),
        &refused("read", "#"),
    );
    let channel = app();
    channel.publish("events", "app.sold", "allowed")?;
    channel.publish("events", "other.sold", "refused")?;
    assert_refused(channel.sync(), &refused("write", "other.sold"));
    let channel = app();
    channel.publish_with(
        "events",
        "app.sold",
        with_headers(json!({"BCC": ["other.sold"]})),
        "refused",
    )?;
    assert_refused(channel.sync(), &refused("write", "other.sold"));
    assert_eq!(
        log_in(&broker, "admin", "shop").drain("orders")?,
        ["allowed"]
    );
    Ok(())
}

#[test]
fn impersonator_may_give_any_user_id() -> Outcome {
    let broker = shop();
    let channel = log_in(&broker, "admin", "shop");
    channel.publish_with("", "orders", persistent().with_user_id("app").finish(), "m")?;
    assert_eq!(channel.get("orders")?.properties.user_id().unwrap(), "app");
    Ok(())
}

#[test]
fn imported_definitions_are_stored_and_importing_again_keeps_messages() -> Outcome {
    let mut broker = shop();
    log_in(&broker, "admin", "shop").fill("orders", ["m"])?;
    broker.kill();
    broker.launch();
    broker.kill();
    broker.configure("");
    broker.launch();
    assert_eq!(log_in(&broker, "admin", "shop").drain("orders")?, ["m"]);
    assert_refused(log_in(&broker, "app", "shop").purge("orders"), "403");
    Ok(())
}
