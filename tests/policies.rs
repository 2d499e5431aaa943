//! Policies, operator policies and limits.

use crate::support::*;

/// A broker that is given these definitions, beside the usual account, when it starts.
fn defined(config: &str, mut definitions: Json) -> Broker {
    definitions["vhosts"] = json!([{"name": "/"}]);
    definitions["permissions"] =
        json!([{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}]);
    let limits = definitions["user_limits"].take();
    definitions["users"] =
        json!([{"name": "guest", "password": "guest", "tags": "administrator", "limits": limits}]);
    Broker::with_definitions(config, &definitions)
}

/// Starts a second time without the definitions file, so that what counts is what was stored.
fn start_stored(definitions: Json) -> (Broker, Channel) {
    let mut broker = defined("", definitions);
    broker.launch();
    broker.configure("");
    let channel = broker.crash();
    (broker, channel)
}

fn policy(name: &str, pattern: &str, apply_to: &str, priority: i32, definition: Json) -> Json {
    json!({"vhost": "/", "name": name, "pattern": pattern, "apply-to": apply_to, "priority": priority, "definition": definition})
}

fn parameter(component: &str, value: Json) -> Json {
    json!({"vhost": "/", "component": component, "name": "limits", "value": value})
}

#[test]
fn lowest_limit_wins_among_the_argument_the_best_policy_and_the_operators() -> Outcome {
    let cap = |length: i32| json!({"max-length": length});
    let (_broker, channel) = start_stored(json!({
        "policies": [
            policy("any", "", "all", 0, cap(5)),
            policy("big", "^big(?!ger)", "queues", 1, cap(8)),
            policy("quorum", "^", "quorum_queues", 2, cap(3)),
            policy("exchanges", "^", "exchanges", 9, cap(1)),
        ],
        "parameters": [parameter("operator_policy", json!({"pattern": "capped", "apply-to": "queues", "definition": cap(6)}))],
    }));
    for (queue, arguments, depth) in [
        ("bigger", NONE, 5),
        ("big", NONE, 8),
        ("big-quorum", json!({"x-queue-type": "quorum"}), 3),
        ("big-low", json!({"x-max-length": 2}), 2),
        ("big-high", json!({"x-max-length": 9}), 8),
        ("big-capped", NONE, 6),
        ("capped", NONE, 5),
    ] {
        channel.queue(queue, arguments)?;
        channel.fill(queue, ["m"; 10])?;
        assert_eq!(channel.depth(queue)?, depth, "{queue}");
    }
    Ok(())
}

#[test]
fn policy_says_where_messages_go_unless_an_argument_does() -> Outcome {
    let keys = json!({
        "dead-letter-exchange": "amq.fanout", "alternate-exchange": "amq.fanout", "delivery-limit": 0,
        "ha-mode": "exactly", "ha-params": 2, "queue-master-locator": "min-masters",
    });
    let (_broker, channel) =
        start_stored(json!({"policies": [policy("p", "^app", "all", 0, keys)]}));
    channel.bound_queue("by-policy", "amq.fanout", "")?;
    channel.bound_queue("by-argument", "amq.topic", "#")?;
    for (name, target) in [("app-plain", NONE), ("app-own", json!("amq.topic"))] {
        let argument = |key: &str| {
            if target.is_null() {
                NONE
            } else {
                json!({key: target})
            }
        };
        channel.declare_exchange(name, "direct", "", argument("alternate-exchange"))?;
        channel.publish(name, "", name)?;
        channel.queue(name, argument("x-dead-letter-exchange"))?;
        channel.publish("", name, name)?;
        channel.reject(channel.get(name)?.tag, true)?;
    }
    assert_eq!(
        channel.consume("by-policy")?.next_bodies(2),
        ["app-plain"; 2]
    );
    assert_eq!(
        channel.consume("by-argument")?.next_bodies(2),
        ["app-own"; 2]
    );
    Ok(())
}

#[test]
fn bad_policy_or_parameter_is_refused_by_name() {
    let with_keys = |keys| json!({"policies": [policy("p", "^", "all", 0, keys)]});
    let for_operators = json!({"pattern": "^", "definition": {"queue-mode": "lazy"}});
    for (definitions, cause) in [
        (with_keys(json!({})), "no policy provided"),
        (with_keys(json!({"max-lenght": 1})), "max-lenght"),
        (
            with_keys(json!({"message-ttl": -1})),
            "-1 is not a valid message TTL",
        ),
        (
            with_keys(json!({"federation-upstream-set": "all", "federation-upstream": "one"})),
            "cannot specify federation-upstream and federation-upstream-set",
        ),
        (
            with_keys(json!({"max-age": "1D"})),
            "does not support streams",
        ),
        (with_keys(json!({"ha-mode": "exactly"})), "ha-params"),
        (
            json!({"policies": [policy("p", "(", "all", 0, json!({"expires": 1}))]}),
            "regular expression",
        ),
        (
            json!({"parameters": [parameter("operator_policy", for_operators)]}),
            "queue-mode",
        ),
        (
            json!({"parameters": [parameter("shovel", json!({}))]}),
            "src-uri",
        ),
        (json!({"user_limits": {"max-queues": 1}}), "max-queues"),
    ] {
        let refusal = defined("log.console.level = error", definitions).refusal();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn vhost_limits_refuse_what_is_over_them_until_there_is_room() -> Outcome {
    let limits = parameter(
        "vhost-limits",
        json!({"max-connections": 2, "max-queues": 1}),
    );
    let (broker, channel) = start_stored(json!({"parameters": [limits]}));
    let mut second = broker.raw();
    assert_refused(
        broker.socket().log_in(&Login::default()),
        "530 NOT_ALLOWED - access to vhost '/' refused for user 'guest': connection limit (2) is reached",
    );
    second.call(0, method!("connection.close"))?;
    let other = broker.channel();

    channel.queue("a", NONE)?;
    channel.queue("a", NONE)?;
    assert_refused(
        other.queue("b", NONE),
        "406 PRECONDITION_FAILED - cannot declare queue 'b': queue limit in vhost '/' (1) is reached",
    );
    channel.delete_queue("a", "")?;
    channel.queue("b", NONE)
}

#[test]
fn user_limits_count_over_all_of_a_users_connections() -> Outcome {
    let (broker, _channel) =
        start_stored(json!({"user_limits": {"max-connections": 2, "max-channels": 2}}));
    let mut second = broker.raw();
    assert_refused(
        broker.socket().log_in(&Login::default()),
        "530 NOT_ALLOWED - connection refused for user 'guest': user connection limit (2) is reached",
    );
    second.call(1, method!("channel.close"))?;
    second.open_channel(2)?;
    assert_refused(
        second.open_channel(3),
        "530 NOT_ALLOWED - number of channels opened for user 'guest' has reached the maximum allowed user limit of (2)",
    );
    broker.raw();
    Ok(())
}
