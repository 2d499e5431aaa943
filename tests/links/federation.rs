//! Federated exchanges and queues.

use super::cable::Cable;
use super::*;

/// Federates what matches `pattern` from every upstream.
fn federate(broker: &Broker, pattern: &str) {
    let policy = json!({"pattern": pattern, "definition": {"federation-upstream-set": "all"}});
    put(&broker.http(), "/policies/%2F/federate", policy);
}

fn add_upstream(broker: &Broker, name: &str, port: u16, keys: Json) {
    let value = merged(json!({"uri": uri(port), "reconnect-delay": 0.1}), keys);
    let path = format!("/parameters/federation-upstream/%2F/{name}");
    put(&broker.http(), &path, json!({"value": value}));
}

fn await_running(broker: &Broker, count: usize) -> Json {
    await_links(&broker.http(), "/federation-links", count, is_running)
}

#[test]
fn bindings_are_repeated_upstream_as_they_come_and_go() -> Outcome {
    let ((up, sending), (down, receiving)) = (start_with("cluster_name = up"), start());
    let cable = Cable::to(up.ports[0]);
    receiving.exchange("x", "topic")?;
    receiving.bound_queue("one", "x", "a.*")?;
    add_upstream(
        &down,
        "u",
        cable.port,
        json!({"exchange": "there", "bind-nowait": true}),
    );
    federate(&down, "^x$");
    let mirrored = |keys: &[&str]| await_mirrored(&up.http(), "%2F", "there", keys);
    mirrored(&["a.*"]);
    receiving.bound_queue("two", "x", "a.*")?;
    receiving.bind("two", "x", "b", NONE)?;
    receiving.unbind("one", "x", "a.*")?;
    mirrored(&["a.*", "b"]);

    let properties = persistent().with_user_id("guest").finish();
    sending.publish("there", "unwanted", "no")?;
    sending.publish_with("there", "a.z", properties, "yes")?;
    receiving.wait_for_depth("two", 1);
    let message = receiving.get("two")?;
    assert_eq!(message.route, ("x".into(), "a.z".into()));
    assert_eq!(message.properties.user_id(), None);
    let trail = json!([{
        "uri": format!("amqp://127.0.0.1:{}", cable.port), "exchange": "there",
        "cluster-name": "up", "vhost": "/", "redelivered": false,
    }]);
    assert_eq!(message.headers(), json!({"x-received-from": trail}));

    cable.unplug();
    receiving.delete_queue("two", "")?;
    for key in 0..600 {
        receiving.bind("one", "x", &format!("{key:03}"), NONE)?;
    }
    cable.plug_into(up.ports[0]);
    let keys = Vec::from_iter((0..600).map(|key| format!("{key:03}")));
    mirrored(&Vec::from_iter(keys.iter().map(String::as_str)));
    receiving.delete_queue("one", "")?;
    mirrored(&[]);
    Ok(())
}

#[test]
fn buffer_outlasts_all_but_the_removal_of_its_link() -> Outcome {
    let ((up, sending), (mut down, receiving)) = (start(), start());
    let cable = Cable::to(up.ports[0]);
    receiving.bound_queue("q", "amq.direct", "k")?;
    add_upstream(&down, "u", cable.port, json!({"message-ttl": 600_000}));
    federate(&down, "^amq.direct$");
    let link = await_running(&down, 1);
    let cluster = down.http().get("/cluster-name")["name"].take();
    let buffer = format!("federation: amq.direct -> {}", cluster.as_str().unwrap());
    assert_eq!(up.http().column("/queues", "name"), json!([buffer]));

    // While these wait upstream, the link is restarted in every way that there is.
    limit_length(&down, "q", 0);
    for body in bodies(0..10) {
        sending.publish("amq.direct", "k", &body)?;
    }
    let (id, node) = (link["id"].as_str().unwrap(), link["node"].as_str().unwrap());
    let restart = format!("/federation-links/vhost/%2F/{id}/{node}/restart");
    let await_stall = |down: &Broker| {
        await_links(&down.http(), "/federation-links/state/down", 1, |it| {
            it["pending"] == 10
        })
    };
    await_stall(&down);
    down.http().delete(&restart).expect(204);
    add_upstream(&down, "u", cable.port, json!({"expires": 600_000}));
    down.wait_for_log("keeps its buffer as it was declared");
    await_stall(&down);
    add_upstream(
        &down,
        "renamed",
        0,
        json!({"uri": uri(cable.port) + "/%2F"}),
    );
    down.http()
        .delete("/parameters/federation-upstream/%2F/u")
        .expect(204);
    await_links(&down.http(), "/federation-links", 1, |it| {
        it["upstream"] == "renamed" && it["pending"] == 10
    });
    down.restart();
    await_stall(&down);
    cable.unplug();
    let receiving = down.crash();
    sending.publish("amq.direct", "k", &numbered(10, 12))?;
    limit_length(&down, "q", 100);
    cable.plug_into(up.ports[0]);
    receiving.wait_for_depth("q", 11);
    assert_eq!(receiving.drain("q")?, bodies(0..11));

    down.http().delete("/policies/%2F/federate").expect(204);
    wait_until("the buffer is gone", || {
        up.http().get("/queues") == json!([])
    });
    await_mirrored(&up.http(), "%2F", "amq.direct", &[]);
    Ok(())
}

#[test]
fn buffer_keeps_its_messages_when_the_upstream_names_another_exchange() -> Outcome {
    let ((up, sending), (down, receiving)) = (start(), start());
    receiving.bound_queue("q", "amq.direct", "k")?;
    limit_length(&down, "q", 0);
    add_upstream(&down, "u", up.ports[0], NONE);
    federate(&down, "^amq.direct$");
    await_running(&down, 1);
    let buffer = up.http().column("/queues", "name")[0].take();
    sending.publish("amq.direct", "k", "kept")?;
    await_links(&down.http(), "/federation-links/state/down", 1, |it| {
        it["pending"] == 1
    });

    add_upstream(&down, "u", up.ports[0], json!({"exchange": "other"}));
    down.wait_for_log("has a new buffer, and leaves 1 messages");
    assert_eq!(sending.drain(buffer.as_str().unwrap())?, ["kept"]);
    Ok(())
}

/// Publishes once on each broker, and returns how many copies each then has of the first's message.
fn copies_from_first(
    hops_max: u64,
    upstreams: &[&[usize]],
    bindings: usize,
) -> Outcome<Vec<usize>> {
    let sites = Vec::from_iter(upstreams.iter().map(|_| start()));
    for ((broker, channel), upstreams) in sites.iter().zip(upstreams) {
        channel.bound_queue("q", "amq.direct", "k")?;
        for &at in *upstreams {
            add_upstream(
                broker,
                &at.to_string(),
                sites[at].0.ports[0],
                json!({"max-hops": hops_max}),
            );
        }
        federate(broker, "^amq.direct$");
    }
    for (broker, _) in &sites {
        await_mirrored(&broker.http(), "%2F", "amq.direct", &vec!["k"; bindings]);
    }
    sites[0].1.confirm_select()?;
    sites[0].1.publish("amq.direct", "k", "once")?;
    sites[0].1.confirms()?;
    // A message is in a buffer at every moment of its travels, and passes each at most once.
    for _ in 0..=hops_max {
        for (broker, _) in &sites {
            await_links(&broker.http(), "/queues", 1 + upstreams[0].len(), |it| {
                it["name"] == "q" || it["messages"] == 0
            });
        }
    }
    sites
        .iter()
        .map(|(_, channel)| Ok(channel.drain("q")?.len()))
        .collect()
}

#[test]
fn message_goes_no_further_than_its_hops_and_never_round() -> Outcome {
    let (ring, mesh): (&[&[usize]], &[&[usize]]) =
        (&[&[3], &[0], &[1], &[2]], &[&[1, 2], &[0, 2], &[0, 1]]);
    assert_eq!(copies_from_first(2, ring, 2)?, [1, 1, 1, 0]);
    assert_eq!(copies_from_first(9, ring, 3)?, [1, 1, 1, 1]);
    assert_eq!(copies_from_first(1, mesh, 2)?, [1, 1, 1]);
    // As in RabbitMQ, a copy comes by each path.
    assert_eq!(copies_from_first(9, mesh, 4)?, [1, 2, 2]);
    Ok(())
}

#[test]
fn queue_pulls_only_for_a_consumer_with_room() -> Outcome {
    let ((up, sending), (down, receiving)) = (start(), start());
    receiving.queue("q", NONE)?;
    // Each is the other's upstream, which must not keep messages going to and fro.
    for (broker, other) in [(&down, &up), (&up, &down)] {
        add_upstream(
            broker,
            "u",
            other.ports[0],
            json!({"prefetch-count": 5, "trust-user-id": true}),
        );
        federate(broker, "^q$");
        await_running(broker, 1);
    }
    let await_links_at = |broker: &Broker, count: usize| {
        wait_until(&format!("{count} links consume"), || {
            let tags = broker.http().column("/consumers", "consumer_tag");
            tags.as_array()
                .unwrap()
                .iter()
                .filter(|it| *it == "federation-link-u")
                .count()
                == count
        })
    };
    sending.confirm_select()?;
    sending.publish_with(
        "",
        "q",
        persistent().with_user_id("guest").finish(),
        "first",
    )?;
    sending.fill("q", bodies(0..200))?;
    assert_eq!(sending.depth("q")?, 201);

    receiving.prefetch(1, false)?;
    let consumer = receiving.consume("q")?;
    let first = consumer.next();
    let headers = first.headers();
    assert_eq!(first.properties.user_id().unwrap(), "guest");
    assert_eq!(headers["x-original-routing-key"], "q");
    assert_eq!(headers["x-received-from"][0]["visit-count"], 1);
    await_links_at(&up, 0);
    assert!(sending.depth("q")? >= 180, "it pulled for a busy consumer");

    receiving.ack(first.tag)?;
    for body in bodies(0..200) {
        let delivery = consumer.next();
        assert_eq!(delivery.body, body);
        receiving.ack(delivery.tag)?;
    }
    // The upstream's own consumer comes before the link.
    await_links_at(&up, 1);
    let own = sending.consume("q")?;
    await_links_at(&down, 1);
    sending.fill("q", bodies(0..20))?;
    assert_eq!(own.next_bodies(20), bodies(0..20));
    receiving.cancel(&consumer)?;
    await_links_at(&up, 0);
    Ok(())
}

#[test]
fn queue_keeps_its_order_when_the_upstream_is_slow_to_notice_a_cut() -> Outcome {
    let ((up, sending), (down, receiving)) = (start(), start());
    let cable = Cable::to(up.ports[0]);
    receiving.queue("q", NONE)?;
    let consumer = receiving.consume("q")?;
    add_upstream(&down, "u", cable.port, json!({"prefetch-count": 10}));
    federate(&down, "^q$");
    await_links(&up.http(), "/consumers", 1, |_| true);

    cable.cut_callers();
    // The link is back, beside its old self and the test.
    await_links(&up.http(), "/channels", 3, |_| true);
    sending.confirm_select()?;
    sending.fill("q", bodies(0..100))?;
    assert_eq!(sending.depth("q")?, 90);
    cable.cut();
    assert_eq!(consumer.next_bodies(100), bodies(0..100));
    Ok(())
}

#[test]
fn policy_picks_upstreams_by_name_set_or_pattern() -> Outcome {
    let (broker, channel) = start();
    let http = broker.http();
    put(&http, "/vhosts/other", NONE);
    channel.queue("q", NONE)?;
    channel.declare_exchange("q", "direct", "internal", NONE)?;
    channel.declare_queue("q-own", "exclusive", NONE)?;
    for name in ["east-1", "east-2", "west"] {
        add_upstream(&broker, name, 0, json!({"uri": "amqp:///other"}));
    }
    let set = json!([{"upstream": "west", "queue": "a"}, {"upstream": "west", "queue": "b"}, {"upstream": "gone"}]);
    put(
        &http,
        "/parameters/federation-upstream-set/%2F/both",
        json!({"value": set}),
    );
    for (definition, field, expected) in [
        (
            json!({"federation-upstream": "west"}),
            "upstream",
            json!(["west"]),
        ),
        (
            json!({"federation-upstream-pattern": "^east"}),
            "upstream",
            json!(["east-1", "east-2"]),
        ),
        (
            json!({"federation-upstream-set": "both"}),
            "upstream_queue",
            json!(["a", "b"]),
        ),
        (json!({"max-length": 1}), "upstream", json!([])),
    ] {
        put(
            &http,
            "/policies/%2F/p",
            json!({"pattern": "^q", "definition": definition}),
        );
        wait_until(&format!("the links are {expected}"), || {
            http.column("/federation-links", field) == expected
        });
        await_running(&broker, expected.as_array().unwrap().len());
    }
    Ok(())
}
