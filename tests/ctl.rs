//! `warren ctl` against a running broker, with the words and exit codes of rabbitmqctl.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output, Stdio};

use crate::support::*;

/// Splits `line` as a shell does, and runs it in the broker's directory.
fn command(broker: &Broker, line: &str) -> Command {
    let mut command = Command::new("sh");
    command.args([
        "-c",
        &format!("exec \"$0\" ctl {line}"),
        env!("CARGO_BIN_EXE_warren"),
    ]);
    command.current_dir(broker.path(""));
    command
        .env("WARREN_DATA_DIR", &broker.data_directory)
        .env_remove("WARREN_URL");
    command
}

#[track_caller]
fn printed(output: Output) -> String {
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub fn ctl(broker: &Broker, line: &str) -> String {
    printed(command(broker, line).output().unwrap())
}

#[track_caller]
pub fn ctl_json(broker: &Broker, line: &str) -> Json {
    serde_json::from_str(&ctl(broker, &format!("{line} --formatter json"))).unwrap()
}

#[track_caller]
pub fn assert_fails(broker: &Broker, line: &str, code: i32, cause: &str) -> String {
    let output = command(broker, line).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(
        output.status.code() == Some(code) && said.contains(cause),
        "{line}: {output:?}"
    );
    said
}

/// Runs each line that starts with `$`, and expects the lines below it. `|` stands for a tab.
#[track_caller]
fn assert_transcript(broker: &Broker, transcript: &str) {
    let transcript = Vec::from_iter(transcript.lines().map(str::trim)).join("\n");
    for step in transcript.split("\n$ ").skip(1) {
        let (line, expected) = step.split_once('\n').unwrap_or((step, ""));
        assert_eq!(
            ctl(broker, line).replace('\t', "|").trim_end(),
            expected.trim_end(),
            "{line}"
        );
    }
}

#[test]
fn usual_setup_runs_as_typed() -> Outcome {
    let broker = Broker::start("");
    assert_transcript(
        &broker,
        r#"
        $ -q add_user app secret
        $ set_user_tags app administrator
        Setting tags for user "app" to [administrator] ...
        $ add_vhost /shop
        Adding vhost "/shop" ...
        $ set_permissions -p /shop app ".*" ".*" ".*"
        Setting permissions for user "app" in vhost "/shop" ...
        $ set_policy -q -p /shop ha "^" '{"ha-mode":"exactly","ha-params":2,"ha-sync-mode":"automatic","queue-master-locator":"min-masters"}'
        $ list_queues name messages_ready
        Timeout: 60.0 seconds ...
        Listing queues for vhost / ...
        $ -q set_disk_free_limit 1GB
        $ -q set_vm_memory_high_watermark 0.5
        $ list_users
        Listing users ...
        user|tags
        app|[administrator]
        guest|[administrator]"#,
    );
    assert_eq!(
        ctl_json(&broker, "status")["disk_free_limit"],
        1_000_000_000
    );
    let channel = Connection::open(broker.ports[0], "app", "secret", "/shop")?.channel();
    channel.queue("q", NONE)?;
    assert_eq!(
        ctl(&broker, "-s -p /shop list_queues name policy"),
        "q\tha\n"
    );
    Ok(())
}

#[test]
fn whatever_is_set_is_listed_and_can_be_cleared() {
    assert_transcript(
        &Broker::start(""),
        r#"
        $ -q add_user u p
        $ -q add_vhost v --description "my shop" --tags a,b --default-queue-type quorum
        $ -q add_vhost v
        $ -q set_vhost_tags v c
        $ -s list_vhosts name description tags default_queue_type | tail -1
        v|my shop|[c]|quorum
        $ -q set_permissions_globally u a '^b\.' ''
        $ -q clear_permissions u
        $ -q list_user_permissions u
        vhost|configure|write|read
        v|a|^b\.|
        $ -q -p v set_topic_permissions u one w r
        $ -q -p v set_topic_permissions u two w r
        $ -q -p v clear_topic_permissions u one
        $ -q -p v list_topic_permissions
        user|exchange|write|read
        u|two|w|r
        $ -q -p v clear_topic_permissions u
        $ -q list_user_topic_permissions u
        $ -q -p v set_policy --priority -1 --apply-to queues p ^a '{"max-length":5}'
        $ -q -p v set_operator_policy o ^b '{"expires":9000}'
        $ -q -p v list_policies
        vhost|name|pattern|apply-to|definition|priority
        v|p|^a|queues|{"max-length":5}|-1
        $ -q -p v clear_policy p
        $ -s -p v list_policies
        $ -s -p v list_operator_policies
        v|o|^b|all|{"expires":9000}|0
        $ -q -p v clear_operator_policy o
        $ -q -p v set_vhost_limits '{"max-connections":1}'
        $ -q -p v set_vhost_limits '{"max-queues":2}'
        $ -s list_vhost_limits --global
        v|{"max-queues":2}
        $ -s -p v list_parameters
        vhost-limits|limits|{"max-queues":2}
        $ -q -p v clear_vhost_limits
        $ -q -p v list_vhost_limits
        {}
        $ -q -p v set_parameter vhost-limits limits '{"max-queues":3}'
        $ -q -p v list_vhost_limits
        {"max-queues":3}
        $ -q -p v clear_parameter vhost-limits limits
        $ -q -p v list_parameters
        $ -q set_user_limits u '{"max-connections":1,"max-channels":2}'
        $ -q clear_user_limits u max-connections
        $ -q list_user_limits --user u
        {"max-channels":2}
        $ -q clear_user_limits u all
        $ -q list_user_limits --global
        $ -q set_global_parameter g '[1,"a"]'
        $ -s list_global_parameters
        g|[1,"a"]
        $ -q clear_global_parameter g
        $ -q list_global_parameters
        $ -q delete_vhost v
        $ -q delete_user u
        $ -s list_vhosts
        /
        $ -s list_users
        guest|[administrator]"#,
    );
}

#[test]
fn password_and_tags_change_apart() {
    let broker = Broker::start("");
    let mut adding = command(&broker, "add_user u");
    let mut adding = adding
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    adding
        .stdin
        .take()
        .unwrap()
        .write_all(b"first\r\n")
        .unwrap();
    assert!(!printed(adding.wait_with_output().unwrap()).contains("first"));

    ctl(&broker, "set_user_tags u monitoring");
    assert_eq!(ctl(&broker, "-q authenticate_user u first"), "Success\n");
    ctl(&broker, "change_password u -- -second");
    ctl(&broker, "authenticate_user u -- -second");
    assert_fails(
        &broker,
        "authenticate_user u first",
        65,
        "invalid credentials",
    );
    ctl(&broker, "clear_password u");
    assert_fails(
        &broker,
        "authenticate_user u -- -second",
        65,
        "invalid credentials",
    );
    assert_eq!(
        ctl_json(&broker, "list_users")[1],
        json!({"user": "u", "tags": ["monitoring"]})
    );
}

#[test]
fn failures_have_rabbitmqctls_exit_codes() -> Outcome {
    let (broker, channel) = start();
    channel.queue("q", NONE)?;
    channel.fill("q", ["kept"])?;
    for (line, code, cause) in [
        ("list_queus", 64, "list_queues"),
        ("list_queues nope", 64, "Info key(s) nope are not supported"),
        ("set_permissions guest", 64, "required"),
        ("delete_queue absent", 64, "No such queue"),
        ("purge_queue ''", 64, "cannot be empty"),
        ("delete_messages q", 64, "purge_queue"),
        ("-n other@host purge_queue q", 64, "not other@host"),
        ("purge_queue absent", 65, "No such queue"),
        ("delete_vhost absent", 65, "does not exist"),
        ("set_policy p ^ '{'", 69, "Could not parse JSON"),
        ("set_disk_free_limit lots", 65, "500MB"),
        ("set_vm_memory_high_watermark 7", 65, "from 0 to 1"),
        ("import_definitions absent.json", 65, "absent.json"),
        ("set_user_tags absent", 67, "User \"absent\" does not exist"),
        (
            "list_queues -p absent",
            69,
            "Virtual host 'absent' does not exist",
        ),
        (
            "set_permissions -p absent guest a b c",
            69,
            "Virtual host 'absent'",
        ),
        ("set_policy p ^ '{\"nope\":1}'", 69, "nope"),
        ("clear_policy absent", 69, "Parameter does not exist"),
        ("delete_queue q --if-empty", 69, "not empty"),
        ("move_messages q absent", 69, "absent"),
        ("--data-dir absent status", 69, "absent/ctl.sock"),
        ("add_user guest p", 70, "already exists"),
        ("--data-dir absent await_startup -t 1", 75, "no answer"),
    ] {
        assert_fails(&broker, line, code, cause);
    }
    assert_eq!(channel.drain("q")?, ["kept"]);
    Ok(())
}

#[test]
fn no_name_can_break_a_row_or_command_the_terminal() -> Outcome {
    let (broker, channel) = start();
    let name = "../a\t\u{1b}[2J\u{9b}\u{202e}?%#é";
    channel.queue(name, NONE)?;
    let row = "../a\\t\\u001b[2J\\u009b\\u202e?%#é\t0\n";
    assert_eq!(ctl(&broker, "list_queues -s"), row);
    assert_eq!(
        ctl_json(&broker, "list_queues name"),
        json!([{"name": name}])
    );
    let said = ctl(&broker, &format!("delete_queue '{name}'"));
    assert!(said.contains("successfully deleted") && !said.contains('\u{1b}'));
    assert_eq!(ctl_json(&broker, "list_queues"), json!([]));
    Ok(())
}

#[test]
fn every_column_on_offer_has_a_value() -> Outcome {
    let (broker, channel) = start();
    ctl(
        &broker,
        r#"set_policy p ^ '{"max-length":9,"alternate-exchange":"e"}'"#,
    );
    ctl(&broker, r#"set_operator_policy o ^ '{"max-length":8}'"#);
    channel.declare_queue("q", "exclusive", NONE)?;
    channel.bind("q", "amq.topic", "k", NONE)?;
    channel.prefetch(1, false)?;
    let _consumer = channel.consume_with("q", "exclusive", NONE)?;
    channel.publish("", "q", "taken")?;
    let stamped = persistent().with_timestamp(1).finish();
    channel.publish_with("", "q", stamped, "ready")?;
    channel.sync()?;

    for kind in "queues exchanges bindings consumers connections channels vhosts".split(' ') {
        let help = ctl(&broker, &format!("help list_{kind}"));
        let (_, columns) = help
            .trim_end_matches(['.', '\n'])
            .split_once("columns are")
            .unwrap();
        let rows = ctl_json(&broker, &format!("list_{kind} {columns}"));
        let last = rows
            .as_array()
            .unwrap()
            .last()
            .unwrap()
            .as_object()
            .unwrap();
        let empty = Vec::from_iter(last.iter().filter(|(_, value)| value.is_null()));
        assert!(empty.is_empty(), "list_{kind}: {empty:?}");
    }
    Ok(())
}

#[test]
fn connections_are_closed_with_the_reason() -> Outcome {
    let broker = Broker::start("");
    let count = || ctl(&broker, "-s list_connections").lines().count();
    let mut first = broker.raw();
    let name = ctl(&broker, "-s list_connections pid");
    ctl(
        &broker,
        &format!("close_connection '{}' 'go away'", name.trim_end()),
    );
    assert_refused(first.open_channel(2), "320 CONNECTION_FORCED - go away");
    drop(first);
    wait_until("it is gone", || count() == 0);

    let _channels = [(); 3].map(|()| broker.channel());
    assert_eq!(
        ctl(&broker, "-q close_all_connections --limit 1 bye"),
        "Closed 1 connections\n"
    );
    wait_until("one is gone", || count() == 2);
    ctl(&broker, "close_all_user_connections guest bye");
    wait_until("all are gone", || count() == 0);
    Ok(())
}

#[test]
fn messages_are_browsed_moved_deleted_and_purged() -> Outcome {
    let (broker, channel) = start();
    channel.queue("from", NONE)?;
    channel.queue("to", NONE)?;
    for number in 0..1200 {
        let headers = with_headers(json!({"rest": number % 400}));
        channel.publish_with("", "from", headers, &format!("m{number}"))?;
    }
    channel.wait_for_depth("from", 1200);

    let all = ctl_json(&broker, "browse from --offset 1 --count 5000 --from 1h");
    assert_eq!(all.as_array().unwrap().len(), 1199);
    assert_eq!(all[1198]["payload"], "m1199");
    assert_eq!(ctl(&broker, "-q browse from --until 1h"), "");

    assert_eq!(
        ctl(&broker, "-q move_messages from to --header rest=7"),
        "Moved 3 messages\n"
    );
    let id = ctl_json(&broker, "browse to --body m407")[0]["id"].take();
    assert_eq!(
        ctl(&broker, &format!("-q delete_messages to --id {id}")),
        "Deleted 1 messages\n"
    );
    assert_eq!(channel.drain("to")?, ["m7", "m807"]);
    let unrouted = "move_messages from amq.direct --to-exchange --count 2";
    assert_fails(&broker, unrouted, 69, "Moved 0 messages, and 2 stay");
    assert_eq!(channel.depth("from")?, 1197);
    ctl(&broker, "purge_queue from");
    assert_eq!(channel.depth("from")?, 0);
    Ok(())
}

#[test]
fn backup_and_exported_definitions_start_other_brokers() -> Outcome {
    let (broker, channel) = start();
    channel.queue("q", NONE)?;
    channel.fill("q", ["kept"])?;
    ctl(&broker, "add_user app secret");
    ctl(&broker, "backup copy");
    assert_fails(&broker, "backup copy", 69, "already holds a store");
    broker.write("all.json", "an earlier file that anyone may read");
    ctl(&broker, "export_definitions all.json");
    let export = broker.path("all.json");
    assert_eq!(
        fs::metadata(&export).unwrap().permissions().mode() & 0o777,
        0o600
    );

    let mut restored = Broker::new("");
    restored.data_directory = broker.path("copy");
    restored.launch();
    assert_eq!(restored.channel().drain("q")?, ["kept"]);

    let other = Broker::start("");
    ctl(
        &other,
        &format!("import_definitions < '{}'", export.display()),
    );
    ctl(&other, "authenticate_user app secret");
    assert_eq!(other.channel().depth("q")?, 0);
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn broker_is_awaited_and_reached_in_a_very_deep_directory() {
    let mut broker = Broker::new("cluster_name = shop");
    broker.data_directory = broker.path(&"deep/".repeat(60));
    let mut waiting = command(&broker, "await_startup").spawn().unwrap();
    broker.launch();
    assert!(waiting.wait().unwrap().success());
    assert!(ctl(&broker, "cluster_status").contains("Cluster name: shop"));

    ctl(&broker, "set_vm_memory_high_watermark absolute 1kB");
    assert!(ctl(&broker, "status").contains("Memory alarm on node"));
}

#[test]
fn url_takes_credentials_and_never_shows_them() {
    let broker = Broker::start("");
    ctl(&broker, "add_user ops 'p@ss/w:rd'");
    ctl(&broker, "set_user_tags ops management");
    let port = broker.ports_for("HTTP")[0];

    ctl(
        &broker,
        &format!("ping --url http://ops:p%40ss%2Fw:rd@127.0.0.1:{port}/api/"),
    );
    let mut by_variables = command(&broker, "ping");
    by_variables.env("WARREN_URL", format!("http://ops@127.0.0.1:{port}"));
    printed(
        by_variables
            .env("WARREN_PASSWORD", "p@ss/w:rd")
            .output()
            .unwrap(),
    );

    for (line, code) in [
        (
            format!("list_users --url http://ops:p@ss/w:rd@127.0.0.1:{port}"),
            77,
        ),
        (format!("ping --url http://ops:w:rd@127.0.0.1:{port}"), 77),
        (format!("ping --url amqp://ops:w:rd@127.0.0.1:{port}"), 64),
        (
            format!("ping --url http://ops:w:rd@127.0.0.1:{}", broker.ports[0]),
            69,
        ),
    ] {
        assert!(!assert_fails(&broker, &line, code, "Error").contains("w:rd"));
    }
}

#[test]
fn https_needs_a_trusted_certificate() {
    let mut broker = Broker::new(
        "management.ssl.port = 0\nmanagement.ssl.certfile = {dir}/own.pem\n\
         management.ssl.keyfile = {dir}/own.key",
    );
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    broker.write("own.pem", own.cert.pem());
    broker.write("own.key", own.signing_key.serialize_pem());
    broker.launch();

    let line = format!(
        "ping --url https://127.0.0.1:{}",
        broker.ports_for("HTTPS")[0]
    );
    assert_fails(&broker, &line, 69, "certificate");
    printed(
        command(&broker, &line)
            .env("SSL_CERT_FILE", "own.pem")
            .output()
            .unwrap(),
    );
}

#[test]
fn completions_know_the_verbs() {
    assert!(ctl(&Broker::new(""), "completions bash").contains("list_queues"));
}

#[test]
fn shutdown_returns_once_the_data_directory_is_free() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("q", NONE)?;
    channel.fill("q", ["kept"])?;
    let url = format!("http://127.0.0.1:{}", broker.ports_for("HTTP")[0]);
    assert_fails(&broker, &format!("shutdown --url {url}"), 77, "ctl.sock");

    ctl(&broker, "shutdown");
    assert!(broker.log().contains("stopped"));
    assert!(broker.wait().success());
    assert_fails(&broker, "stop", 69, "cannot reach");
    ctl(&broker, "stop --idempotent");
    broker.launch();
    assert_eq!(broker.channel().drain("q")?, ["kept"]);
    Ok(())
}

#[test]
fn log_level_changes_while_the_broker_runs() {
    let broker = Broker::start("log.connection.level = none");
    assert_fails(&broker, "set_log_level loud", 69, "Try one of debug");
    ctl(&broker, "set_log_level error");
    ctl(&broker, "add_vhost unheard");
    ctl(&broker, "set_log_level info");
    broker.channel();
    broker.wait_for_log("opened a connection");
    assert!(!broker.log().contains("unheard"));
    ctl(&broker, "rotate_logs");
    broker.wait_for_log("reopened the log");
}

#[test]
fn hash_is_made_without_a_broker_and_logs_in() {
    let mut broker = Broker::new("");
    let said = ctl(&broker, "hash_password hunter2");
    assert!(!said.contains("hunter2"));
    broker.launch();
    let hash = said.lines().last().unwrap();
    ctl(
        &broker,
        &format!("add_user --pre-hashed-password u '{hash}'"),
    );
    ctl(&broker, "authenticate_user u hunter2");
}

#[test]
fn vhost_is_protected_and_freed() {
    let broker = Broker::start("");
    ctl(&broker, "enable_vhost_deletion_protection /");
    ctl(&broker, "set_vhost_tags / a");
    assert_eq!(
        ctl(&broker, "-s list_vhosts protected_from_deletion"),
        "true\n"
    );
    assert_fails(&broker, "delete_vhost /", 65, "protected from deletion");
    ctl(&broker, "disable_vhost_deletion_protection /");
    ctl(&broker, "delete_vhost /");
    assert_fails(
        &broker,
        "enable_vhost_deletion_protection /",
        69,
        "does not exist",
    );
}
