//! `warren perf` against the real broker. What it reports is checked with an independent client.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};
use std::process::{Command, Output, Stdio};

use amqprs::FieldValue;
use amqprs::channel::BasicGetArguments;

use crate::support::*;

/// The time limit only keeps a broken run from hanging. A later `-z` or `-h` overrides these.
fn command(broker: &Broker, flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warren"));
    let uri = format!("amqp://guest:guest@127.0.0.1:{}", broker.ports[0]);
    command.args(["perf", "-z", &PATIENCE.as_secs().to_string(), "-h", &uri]);
    command.args(flags.split_whitespace());
    command
}

fn complaint(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// Runs to a good end, and returns the summary.
#[track_caller]
fn perf(broker: &Broker, flags: &str) -> Json {
    let output = command(broker, flags).arg("--json").output().unwrap();
    assert!(output.status.success(), "{flags}: {}", complaint(&output));
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn assert_fails(broker: &Broker, flags: &str, status: i32, reason: &str) {
    let output = command(broker, flags).output().unwrap();
    assert!(
        complaint(&output).contains(reason),
        "{flags}: {}",
        complaint(&output)
    );
    assert_eq!(output.status.code(), Some(status), "{flags}");
}

#[test]
fn stream_of_small_writes_is_confirmed_to_its_very_end() {
    let (broker, _) = start();
    for count in [1003, 2011, 3037] {
        let flags = format!("-u q -y 0 -f persistent -c 100 --write-batch 1 -C {count}");
        assert_eq!(perf(&broker, &flags)["confirmed"]["messages"], count);
    }
}

#[test]
fn every_way_of_consuming_takes_exactly_what_was_published() -> Outcome {
    let (broker, channel) = start();
    for (producing, consuming) in [
        ("-c 10 -f persistent -s 300000", "-q 10"),
        ("-c 0", "-A 7 -Q 20"),
        ("-m 7", "-n 7 -q 7"),
        ("-c 1 --write-batch 1", "--polling"),
        ("-c 5 -r 2000", "--nack --requeue false -R 2000"),
        ("-c 5", "-ca x-priority=3 --threads 2"),
    ] {
        let filled = perf(
            &broker,
            &format!("-u q -ad false -y 0 -x 2 -X 2 -C 25 {producing}"),
        );
        assert_eq!(filled["confirmed"]["messages"], 100, "{producing}");
        assert!(filled["confirmed"]["latency_us"]["max"].as_u64() > Some(0));
        assert_eq!(channel.depth("q")?, 100, "{producing}");

        let drained = perf(
            &broker,
            &format!("-p -u q -x 0 -y 2 -Y 2 -D 20 {consuming}"),
        );
        assert_eq!(drained["received"]["messages"], 80, "{consuming}");
        assert!(drained["received"]["latency_us"]["min"].as_u64() > Some(0));
        assert_eq!(channel.delete_queue("q", "")?, 20, "{consuming}");
    }
    Ok(())
}

#[test]
fn held_and_nacked_deliveries_go_back_to_the_queue() -> Outcome {
    let (broker, channel) = start();
    for (flags, left) in [
        ("--hold 10", 10),
        ("--hold 1", 100),
        ("-na", 100),
        ("-a", 0),
    ] {
        perf(&broker, &format!("-u q -ad false -C 100 -D 100 {flags}"));
        assert_eq!(channel.purge("q")?, left, "{flags}");
    }
    Ok(())
}

#[test]
fn queues_are_dealt_as_perftest_deals_them() -> Outcome {
    let (broker, channel) = start();
    let pattern = "-qp q-%02d -qpf 1 -qpt 4 -ad false -x 2 -y 0 -C 10 -c 10";
    for (flags, depths) in [("", [10, 10, 0, 0]), ("--all-queues", [5, 5, 5, 5])] {
        perf(&broker, &format!("{pattern} {flags}"));
        assert_eq!(
            [1, 2, 3, 4].map(|number| channel.purge(&format!("q-0{number}")).unwrap()),
            depths
        );
    }
    for flags in ["", "--exclusive", "-t fanout -K"] {
        let summary = perf(&broker, &format!("-y 3 -C 50 -D 50 {flags}"));
        assert_eq!(summary["received"]["messages"], 150, "{flags}");
    }
    perf(&broker, "-u polled --polling -C 5 -D 5");
    assert_refused(channel.depth("polled"), "404");
    Ok(())
}

#[test]
fn each_message_matches_exactly_one_of_many_bindings() -> Outcome {
    let (broker, channel) = start();
    for kind in ["direct", "topic", "headers"] {
        perf(
            &broker,
            &format!("-t {kind} -u a,b -ad false --bindings 1500 -y 0 -C 200 -c 50"),
        );
        let depths = [
            channel.delete_queue("a", "")?,
            channel.delete_queue("b", "")?,
        ];
        assert!(
            depths[0] + depths[1] == 200 && !depths.contains(&0),
            "{kind}: {depths:?}"
        );
    }
    Ok(())
}

#[test]
fn messages_carry_the_properties_asked_for() -> Outcome {
    let (broker, channel) = start();
    perf(
        &broker,
        "-u q -ad false -y 0 -C 200 -c 50 -f persistent -mp contentType=text/plain,appId=7,colour=red
         --priority 3-5 --ttl 999998-1000000 --delay 255-257 --headers 2",
    );
    let (mut priorities, mut ttls, mut delays) =
        (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    // The shared client reads bodies as text, which these are not.
    let get = || channel.call(channel.inner.basic_get(BasicGetArguments::new("q")));
    while let Some((_, properties, body)) = get()? {
        assert_eq!(body.len(), 12);
        let header = |name: &str| {
            properties
                .headers()
                .unwrap()
                .get(&name.try_into().unwrap())
                .cloned()
        };
        assert_eq!(properties.content_type().unwrap(), "text/plain");
        assert_eq!(properties.app_id().unwrap(), "7");
        assert_eq!(properties.delivery_mode(), Some(2));
        assert_eq!(header("colour"), Some("red".into()));
        assert_eq!(header("header-1"), Some("value-1".into()));
        priorities.extend(properties.priority());
        ttls.extend(properties.expiration().unwrap().parse::<u32>());
        if let Some(FieldValue::l(delay)) = header("x-delay") {
            delays.insert(delay);
        }
    }
    assert_eq!(priorities, (3..=5).collect());
    assert_eq!(ttls, (999_998..=1_000_000).collect());
    assert_eq!(delays, (255..=257).collect());
    Ok(())
}

#[test]
fn returns_nacks_and_replies_are_counted() {
    let broker = Broker::start("");
    let unrouted = perf(&broker, "-sb -f mandatory -c 10 -C 30");
    assert_eq!(unrouted["returned"]["messages"], 30);
    let full = perf(
        &broker,
        "-u q -qa x-max-length=10,x-overflow=reject-publish -y 0 -c 1 -C 30",
    );
    assert_eq!(
        [&full["confirmed"]["messages"], &full["nacked"]["messages"]],
        [10, 20]
    );
    let calls = perf(
        &broker,
        "--rpc 4 -u calls -x 2 -C 50 -mp colour=red,priority=1",
    );
    assert_eq!(calls["replied"]["messages"], 100);
}

#[test]
fn rates_are_never_exceeded() {
    let broker = Broker::start("");
    for (flags, seconds) in [
        ("-r 100 -C 21", 0.2),
        ("-r 1000 -C 201", 0.2),
        ("-R 100 -C 21 -D 21", 0.2),
    ] {
        assert!(
            perf(&broker, flags)["seconds"].as_f64() >= Some(seconds),
            "{flags}"
        );
    }
}

#[test]
fn perftest_example_with_600_queues_runs_as_typed() {
    let broker = Broker::start("");
    let summary = perf(
        &broker,
        "-f persistent -s 33000 --queue-pattern perf-test-%d --queue-pattern-from 1
         --queue-pattern-to 600 --producers 200 --consumers 200 -r 5 -R 3 -C 2 -D 2",
    );
    assert_eq!(summary["received"]["messages"], 400);
}

#[test]
fn tls_trusts_only_the_given_authority() {
    let mut broker = Broker::new(
        "listeners.ssl.default = 127.0.0.1:0
         ssl_options.certfile = {dir}/server.pem
         ssl_options.keyfile = {dir}/server.key",
    );
    for name in ["server", "other"] {
        let issued = rcgen::generate_simple_self_signed(["broker.test".into()]).unwrap();
        broker.write(&format!("{name}.pem"), issued.cert.pem());
        broker.write(&format!("{name}.key"), issued.signing_key.serialize_pem());
    }
    broker.launch();
    let flags = |file| {
        let (port, path) = (broker.ports[1], broker.path(file));
        format!(
            "-h amqps://127.0.0.1:{port} -sni broker.test --ca-file {} -s 200000 -C 20 -D 20",
            path.display()
        )
    };
    assert_eq!(
        perf(&broker, &flags("server.pem"))["received"]["messages"],
        20
    );
    assert_fails(&broker, &flags("other.pem"), 1, "invalid peer certificate");
}

#[test]
fn a_close_by_the_broker_fails_the_run_with_its_reason() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("durable", NONE)?;
    let wrong_password = format!("-h amqp://guest:wrong@127.0.0.1:{}", broker.ports[0]);
    assert_fails(&broker, &wrong_password, 1, "403 ACCESS_REFUSED");
    assert_fails(&broker, "-u durable", 1, "406 PRECONDITION_FAILED");
    assert_fails(&broker, "-e amq.missing -y 0 -C 1", 1, "404 NOT_FOUND");

    let mut idle = command(&broker, "-x 0 -y 0 --idle-connections 70 -i 0.05");
    let mut idle = idle
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(idle.stdout.take().unwrap()).lines();
    assert!(lines.next().unwrap().unwrap().starts_with("perf "));
    broker.stop();
    let output = idle.wait_with_output().unwrap();
    assert!(
        complaint(&output).contains("320 CONNECTION_FORCED"),
        "{}",
        complaint(&output)
    );
    assert_eq!(output.status.code(), Some(1));
    Ok(())
}

#[test]
fn flags_that_cannot_be_honoured_are_refused_by_name() {
    let broker = Broker::start("");
    for (flags, reason) in [
        ("-sq", "'-sq'"),
        ("-L 100", "'-L'"),
        ("--json-body", "'--json-body'"),
        ("-f immediate", "'immediate'"),
        ("-A 20 -q 10", "-A 20"),
        ("-c 1 -m 1", "-c and -m"),
        ("-qp q -qpf 1 -qpt 2", "%d"),
        ("-mp priority=300", "priority"),
        ("--ttl 5-1", "--ttl"),
    ] {
        assert_fails(&broker, flags, 2, reason);
    }
}

#[test]
fn churn_makes_what_it_counts_and_leaves_nothing_behind() {
    let broker = Broker::start("prometheus.tcp.port = 0");
    for subject in ["connection", "channel", "queue", "binding", "consumer"] {
        for durability in ["", "-f persistent -e amq.topic --churn-rate 1000"] {
            let flags = format!("-x 0 -y 0 --churn {subject} --churners 3 --churn-count 7");
            let summary = perf(&broker, &format!("{flags} {durability}"));
            assert_eq!(summary["churned"]["messages"], 21, "{subject}");
        }
    }
    // Each run has a connection to set up and three to churn. Those keep a queue in four runs.
    let (rounds, connections, kept_queues) = (2 * 21, 10 * 4, 4 * 3);
    let totals = [
        ("connections_closed", connections + rounds),
        ("channels_closed", connections + 2 * rounds),
        ("queues_created", kept_queues + rounds),
        ("queues_deleted", kept_queues + rounds),
    ];
    let http = Http::anonymous(broker.ports_for("Prometheus")[0]);
    for (name, total) in totals {
        let line = format!("\nrabbitmq_{name}_total {total}\n");
        wait_until(&line, || http.send("GET /metrics", "").body.contains(&line));
    }
}

#[test]
fn cc_keys_route_and_queues_are_deleted_when_asked() -> Outcome {
    let (broker, channel) = start();
    let queues = "-e amq.default -qp cc.%d -qpf 0 -qpt 3 -ad false -y 0";
    perf(&broker, &format!("{queues} -k none --cc 3 -c 5 -C 5"));
    let depths = [0, 1, 2, 3].map(|number| channel.depth(&format!("cc.{number}")).unwrap());
    assert_eq!(depths, [5, 5, 5, 0]);
    perf(&broker, &format!("{queues} -p -C 1 --delete-queues"));
    assert_refused(channel.depth("cc.3"), "404");
    Ok(())
}
