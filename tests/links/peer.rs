//! Links to and from another broker, whichever of the two runs them.
//!
//! `WARREN_PEER_PORTS`, such as `5673,15673`, gives the AMQP and HTTP ports of a RabbitMQ on this
//! machine that has the shovel and federation plugins and lets `guest` in. Each test makes vhosts
//! of its own there. Without it the other broker is a second Warren.

use std::env;

use super::*;

/// A new vhost on one broker.
struct Place {
    http: Http,
    vhost: String,
    uri: String,
    channel: Channel,
    _process: Option<Broker>,
}

impl Place {
    fn on(port: u16, http: Http, process: Option<Broker>) -> Self {
        let vhost = format!("warren-{:08x}", fastrand::u32(..));
        put(&http, &format!("/vhosts/{vhost}"), json!({}));
        Self {
            channel: Connection::open(port, "guest", "guest", &vhost)
                .unwrap()
                .channel(),
            uri: format!("{}/{vhost}", uri(port)),
            http,
            vhost,
            _process: process,
        }
    }

    fn warren() -> Self {
        let broker = Broker::start("");
        Self::on(broker.ports[0], broker.http(), Some(broker))
    }

    fn peer() -> Self {
        let Ok(ports) = env::var("WARREN_PEER_PORTS") else {
            return Self::warren();
        };
        let mut ports = ports.split(',').map(|port| port.parse().expect("a port"));
        let (amqp, http) = (ports.next().unwrap(), ports.next().expect("two ports"));
        Self::on(amqp, Http::logged_in(http, "guest", "guest"), None)
    }

    fn both_ways() -> [[Self; 2]; 2] {
        [
            [Self::warren(), Self::peer()],
            [Self::peer(), Self::warren()],
        ]
    }

    fn set(&self, component: &str, name: &str, value: Json) {
        let path = format!("/parameters/{component}/{}/{name}", self.vhost);
        put(&self.http, &path, json!({"value": value}));
    }

    fn federate(&self, upstream: &Self, pattern: &str, keys: Json) {
        // When an upstream changes, RabbitMQ restarts the links of every vhost's upstream of that
        // name, and they lose their buffers. So each has a name of its own.
        self.set(
            "federation-upstream",
            &upstream.vhost,
            merged(json!({"uri": upstream.uri}), keys),
        );
        let policy =
            json!({"pattern": pattern, "definition": {"federation-upstream": upstream.vhost}});
        put(
            &self.http,
            &format!("/policies/{}/federate", self.vhost),
            policy,
        );
    }

    fn await_running(&self, listing: &str, count: usize) -> Json {
        await_links(
            &self.http,
            &format!("/{listing}/{}", self.vhost),
            count,
            is_running,
        )
    }

    fn await_mirrored(&self, keys: &[&str]) {
        await_mirrored(&self.http, &self.vhost, "x", keys);
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.http.delete(&format!("/vhosts/{}", self.vhost));
    }
}

#[test]
fn shovels_pull_and_push() -> Outcome {
    for [runner, other] in Place::both_ways() {
        let here = format!("amqp:///{}", runner.vhost);
        let pull = json!({"src-uri": other.uri, "src-queue": "out", "dest-uri": here, "dest-queue": "turn"});
        let push = json!({"src-uri": here, "src-queue": "turn", "dest-uri": other.uri, "dest-queue": "back"});
        let tap = json!({
            "src-uri": other.uri, "src-exchange": "amq.topic", "src-exchange-key": "#",
            "dest-uri": other.uri, "dest-queue": "out",
        });
        for (name, shovel) in [("pull", pull), ("push", push), ("tap", tap)] {
            runner.set(
                "shovel",
                name,
                merged(shovel, json!({"dest-add-forward-headers": true})),
            );
        }
        runner.await_running("shovels", 3);
        let sent = Vec::from_iter(
            (0..3000).map(|number| numbered(number, 12 + (number as usize % 1000 / 999) * 300_000)),
        );
        for body in &sent {
            other.channel.publish("amq.topic", "k", body)?;
        }
        other.channel.wait_for_depth("back", 3000);
        let back = other.channel.consume_all("back")?;
        assert!(back.iter().map(|it| &it.body).eq(&sent));
        let trail = back[0].headers()["x-shovelled"].take();
        assert_eq!(
            [0, 1, 2].map(|at| trail[at]["shovel-name"].clone()),
            ["push", "pull", "tap"]
        );
    }
    Ok(())
}

#[test]
fn exchanges_federate() -> Outcome {
    for [down, up] in Place::both_ways() {
        down.channel.exchange("x", "topic")?;
        down.channel.bound_queue("q", "x", "a.#")?;
        down.federate(
            &up,
            "^x$",
            json!({"expires": 600_000, "queue-type": "quorum"}),
        );
        down.await_running("federation-links", 1);
        down.channel.bind("q", "x", "b", NONE)?;
        up.await_mirrored(&["a.#", "b"]);
        down.channel.unbind("q", "x", "a.#")?;
        up.await_mirrored(&["b"]);
        for body in bodies(0..2000) {
            up.channel.publish("x", "a", "unwanted")?;
            up.channel.publish("x", "b", &body)?;
        }
        down.channel.wait_for_depth("q", 2000);
        let arrived = down.channel.consume_all("q")?;
        assert!(arrived.iter().map(|it| &it.body).eq(&bodies(0..2000)));
        let hop = &arrived[0].headers()["x-received-from"][0];
        assert_eq!(hop["cluster-name"], up.http.get("/cluster-name")["name"]);
        assert_eq!(hop["vhost"], up.vhost);

        down.http
            .delete(&format!("/policies/{}/federate", down.vhost))
            .expect(204);
        await_links(&up.http, &format!("/queues/{}", up.vhost), 0, |_| true);
    }
    Ok(())
}

#[test]
fn mixed_ring_gives_each_one_copy() -> Outcome {
    let ring = [
        Place::warren(),
        Place::peer(),
        Place::warren(),
        Place::peer(),
    ];
    for (at, place) in ring.iter().enumerate() {
        place.channel.exchange("x", "direct")?;
        place.channel.bound_queue("q", "x", "k")?;
        place.federate(&ring[(at + 1) % ring.len()], "^x$", json!({"max-hops": 10}));
    }
    for place in &ring {
        place.await_running("federation-links", 1);
        place.await_mirrored(&["k"; 3]);
    }
    // A second round would overtake whatever of the first was still going round.
    for round in ["first", "second"] {
        for place in &ring {
            place.channel.publish("x", "k", round)?;
        }
        for place in &ring {
            place.channel.wait_for_depth("q", 4);
            assert_eq!(place.channel.drain("q")?, [round; 4]);
        }
    }
    Ok(())
}

#[test]
fn queues_federate() -> Outcome {
    for [down, up] in Place::both_ways() {
        down.channel.queue("q", json!({"x-max-length": 5000}))?;
        down.federate(&up, "^q$", NONE);
        down.await_running("federation-links", 1);
        up.channel.bind("q", "amq.direct", "k", NONE)?;
        let copied = with_headers(json!({"CC": ["elsewhere"]}));
        up.channel
            .publish_with("amq.direct", "k", copied, "first")?;
        up.channel.fill("q", bodies(0..2000))?;
        assert_eq!(up.channel.depth("q")?, 2001);

        let consumer = down.channel.consume_with("q", "no-ack", NONE)?;
        let mut headers = consumer.next().headers();
        assert!(consumer.next_bodies(2000) == bodies(0..2000));
        let hop = headers["x-received-from"][0].take();
        assert!(hop["queue"] == "q" && hop["visit-count"] == 1, "{hop}");
        let expected = json!({
            "x-original-exchange": "amq.direct", "x-original-routing-key": "k",
            "x-original-cc": ["elsewhere"], "x-received-from": [null],
        });
        assert_eq!(headers, expected);
    }
    Ok(())
}
