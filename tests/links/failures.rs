//! Links between two brokers, while their connections are cut and either broker is killed.

use std::collections::BTreeSet;
use std::env;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use super::cable::Cable;
use super::*;
use crate::kill_loop::{ROUND_SPAN, publish};

/// Each is a queue on the receiving broker, and is filled by another kind of link.
const ROUTES: [&str; 5] = [
    "pushed",
    "pulled",
    "tapped",
    "federated-exchange",
    "federated-queue",
];

/// Sets up every route from the sender's `amq.fanout`.
fn link(sender: &Broker, receiver: &Broker, to_sender: &Cable, to_receiver: &Cable) -> Outcome {
    let (sending, receiving, http) = (sender.channel(), receiver.channel(), receiver.http());
    for queue in ["pushed", "pulled", "federated-queue"] {
        sending.bound_queue(queue, "amq.fanout", "")?;
    }
    receiving.bound_queue("federated-exchange", "amq.fanout", "")?;
    receiving.queue("federated-queue", NONE)?;
    let (sender_uri, receiver_uri) = (uri(to_sender.port), uri(to_receiver.port));
    set_shovel(
        sender,
        json!({"src-queue": "pushed", "dest-uri": receiver_uri, "dest-queue": "pushed"}),
    );
    set_shovel(
        receiver,
        json!({"src-uri": sender_uri, "src-queue": "pulled", "dest-queue": "pulled"}),
    );
    let tap = json!({
        "src-uri": sender_uri, "src-queue": null, "src-exchange": "amq.fanout", "dest-queue": "tapped",
    });
    put(&http, "/parameters/shovel/%2F/tap", local_shovel(tap));
    let upstream = json!({"value": {"uri": sender_uri, "reconnect-delay": 0.1}});
    put(
        &http,
        "/parameters/federation-upstream/%2F/sender",
        upstream,
    );
    let pattern = "^(amq.fanout|federated-queue)$";
    let policy = json!({"pattern": pattern, "definition": {"federation-upstream": "sender"}});
    put(&http, "/policies/%2F/federate", policy);
    Ok(())
}

fn await_all_running(sender: &Broker, receiver: &Broker) {
    await_links(&sender.http(), "/shovels", 1, is_running);
    await_links(&receiver.http(), "/shovels", 2, is_running);
    await_links(&receiver.http(), "/federation-links", 2, is_running);
}

/// Makes the federated queue want messages, and settles none of them.
fn hoard(receiver: &Broker) -> Outcome<RawClient> {
    let mut client = receiver.raw();
    client.call(1, method!("basic.consume", 0, "federated-queue"))?;
    let socket = client.socket.try_clone().unwrap();
    socket.set_read_timeout(None).unwrap();
    thread::spawn(move || std::io::copy(&mut &socket, &mut std::io::sink()));
    Ok(client)
}

#[test]
fn every_confirmed_message_arrives_in_order_through_cuts_and_kills() -> Outcome {
    let number = |name| {
        env::var(name)
            .ok()
            .map(|text| text.parse().expect("a number"))
    };
    let mut random = fastrand::Rng::with_seed(number("WARREN_SEED").unwrap_or(1));
    let (mut sender, mut receiver) = (Broker::start(""), Broker::start(""));
    let (to_sender, to_receiver) = (Cable::to(sender.ports[0]), Cable::to(receiver.ports[0]));
    link(&sender, &receiver, &to_sender, &to_receiver)?;
    let (mut promised, mut hoarder) = (BTreeSet::new(), hoard(&receiver)?);
    for round in 0..number("WARREN_ROUNDS").unwrap_or(6) {
        await_all_running(&sender, &receiver);
        let (publisher, first, confirmed) = (sender.raw(), round * ROUND_SPAN, AtomicU64::new(0));
        let mut let_some_pass = || {
            let enough = confirmed.load(Ordering::Relaxed) + random.u64(1..500);
            wait_until("more is confirmed", || {
                confirmed.load(Ordering::Relaxed) >= enough
            });
        };
        sender = thread::scope(|scope| -> Outcome<Broker> {
            // Owned here so that a failure kills the broker, and with it the thread.
            let mut doomed = sender;
            scope.spawn(|| publish(publisher, first, &confirmed));
            let_some_pass();
            match round % 3 {
                0 => [&to_sender, &to_receiver].into_iter().for_each(Cable::cut),
                1 => {
                    receiver.kill();
                    to_receiver.unplug();
                    receiver.launch();
                    to_receiver.plug_into(receiver.ports[0]);
                    hoarder = hoard(&receiver)?;
                }
                _ => {}
            }
            let_some_pass();
            doomed.kill();
            to_sender.unplug();
            Ok(doomed)
        })?;
        promised.extend(first..first + confirmed.into_inner());
        sender.launch();
        to_sender.plug_into(sender.ports[0]);
    }

    wait_until("the sender holds nothing", || {
        sender.http().column("/queues", "messages") == json!([0, 0, 0, 0, 0])
    });
    hoarder.socket.shutdown(std::net::Shutdown::Both).unwrap();
    wait_until("the hoard is back", || {
        let queue = receiver.http().get("/queues/%2F/federated-queue");
        queue["consumers"] == 0 && queue["messages_unacknowledged"] == 0
    });
    let channel = receiver.channel();
    for route in ROUTES {
        let (bodies, mut seen) = (take_bodies(&channel, route)?, BTreeSet::new());
        for number in bodies.iter().map(|body| number_of(body)) {
            let is_in_order = seen.last() < Some(&number) || seen.contains(&number);
            assert!(
                is_in_order,
                "{route}: {number} came after {:?}",
                seen.last()
            );
            seen.insert(number);
        }
        assert_eq!(promised.difference(&seen).next(), None, "{route} lost one");
        println!(
            "{route}: {} confirmed, {} repeats",
            promised.len(),
            bodies.len() - seen.len()
        );
    }
    Ok(())
}

#[test]
fn order_holds_when_the_source_is_slow_to_notice_a_cut() -> Outcome {
    let ((source, sending), (destination, receiving)) = (start(), start());
    let cable = Cable::to(source.ports[0]);
    sending.queue("from", NONE)?;
    sending.fill("from", bodies(0..100))?;
    limit_length(&destination, "to", 0);
    set_shovel(
        &destination,
        json!({"src-uri": uri(cable.port), "src-prefetch-count": 10}),
    );
    await_reason(&destination, "refused");

    cable.cut_callers();
    await_reason(&destination, "dropped the connection");
    limit_length(&destination, "to", 1000);
    wait_until(
        "the shovel is back, beside its old self and the test",
        || source.http().get("/channels").as_array().unwrap().len() == 3,
    );
    cable.cut();
    receiving.wait_for_depth("to", 100);
    assert_eq!(take_bodies(&receiving, "to")?, bodies(0..100));
    Ok(())
}

#[test]
fn silent_source_is_given_up_on_for_the_next_in_the_list() -> Outcome {
    let ((first, _), (second, sending), (runner, receiving)) = (start(), start(), start());
    sending.queue("from", NONE)?;
    sending.fill("from", ["a"])?;
    let uris =
        [&first, &second].map(|it| uri(it.ports[0]) + "?heartbeat=1&connection_timeout=2000");
    set_shovel(&runner, json!({"src-uri": uris}));
    await_links(&runner.http(), "/shovels", 1, is_running);
    first.signal("STOP");
    receiving.wait_for_depth("to", 1);
    runner.wait_for_log("it missed its heartbeats");
    Ok(())
}

#[test]
fn orderly_stop_repeats_nothing() -> Outcome {
    let ((source, sending), (mut runner, _)) = (start(), start());
    sending.queue("from", NONE)?;
    sending.fill("from", bodies(0..20_000))?;
    set_shovel(
        &runner,
        json!({"src-uri": uri(source.ports[0]), "src-prefetch-count": 50}),
    );
    for _ in 0..3 {
        await_links(&runner.http(), "/shovels", 1, is_running);
        runner
            .http()
            .delete("/shovels/vhost/%2F/s/restart")
            .expect(204);
        await_links(&runner.http(), "/shovels", 1, is_running);
        runner.restart();
    }
    wait_until("all have moved", || {
        source.http().get("/queues/%2F/from")["messages"] == 0
    });
    assert!(take_bodies(&runner.channel(), "to")? == bodies(0..20_000));
    Ok(())
}
