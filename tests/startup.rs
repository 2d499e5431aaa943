//! Starting and stopping. A broker that cannot start says why in one line, and changes nothing.

use std::fs;
use std::net::TcpListener;
use std::path::PathBuf;

use crate::support::*;

fn snapshot(broker: &Broker) -> Vec<(PathBuf, Vec<u8>)> {
    let files = broker.files("").into_iter();
    files
        .map(|path| (path.clone(), fs::read(path).unwrap()))
        .collect()
}

#[track_caller]
fn assert_says(line: &str, parts: &[&str]) {
    assert!(
        parts.iter().all(|part| line.contains(part)),
        "{line:?} lacks one of {parts:?}"
    );
}

#[test]
fn bad_config_gives_file_line_and_cause() {
    let mut broker = Broker::new("# Fine so far.\nhartbeat = 5");
    assert_says(
        &broker.refusal(),
        &["warren.conf:3", "did you mean heartbeat?"],
    );
    assert!(!broker.data_directory.exists());
}

#[test]
fn port_in_use_is_named() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap().to_string();
    let mut broker = Broker::new(&format!("listeners.tcp.other = {address}"));
    assert_says(&broker.refusal(), &[&address, "in use"]);
    assert!(!broker.data_directory.exists());
}

#[test]
fn unwritable_directory_is_named() {
    let mut broker = Broker::new("");
    // Permissions would not stop root, and a file in the way does.
    broker.write("file", "");
    broker.data_directory = broker.path("file/data");
    assert_says(&broker.refusal(), &["file/data", "Not a directory"]);
}

#[test]
fn second_broker_cannot_share_a_directory() -> Outcome {
    let (first, channel) = start();
    let mut second = Broker::new("");
    second.data_directory = first.data_directory.clone();
    assert_says(
        &second.refusal(),
        &[first.data_directory.to_str().unwrap(), "another"],
    );
    channel.queue("still-served", NONE)
}

#[test]
fn newer_format_is_refused_untouched() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("q", NONE)?;
    broker.stop();
    for path in broker.files("msg_store") {
        let mut bytes = fs::read(&path).unwrap();
        // The version follows the magic, in each of the header's two blocks.
        for header in bytes
            .chunks_mut(4096)
            .take(2)
            .filter(|it| it.starts_with(b"WARREN"))
        {
            header[6] += 1;
        }
        fs::write(path, bytes).unwrap();
    }
    let before = snapshot(&broker);
    assert_says(&broker.refusal(), &["newer"]);
    assert!(snapshot(&broker) == before);
    Ok(())
}

#[test]
fn bad_definitions_are_named_and_none_is_applied() {
    let good = json!({"vhost": "/", "name": "good"});
    for (bad, cause) in [
        (json!({"name": "bad"}), "\"vhost\" is missing"),
        (json!({"vhost": "elsewhere", "name": "bad"}), "elsewhere"),
        (
            json!({"vhost": "/", "name": "bad", "arguments": {"x-expires": 0}}),
            "x-expires",
        ),
    ] {
        let definitions = json!({"vhosts": [{"name": "/"}], "queues": [good, bad]});
        let mut broker = Broker::with_definitions("log.console.level = error", &definitions);
        assert_says(&broker.refusal(), &["definitions.json", "queues[1]", cause]);
        broker.configure("");
        broker.launch();
        assert_refused(broker.channel().depth("good"), "404");
    }
}

#[test]
fn log_names_the_disk_interface_and_settings_without_effect() {
    let broker = Broker::start("storage.io = plain\nhipe_compile = true");
    assert_says(&broker.log(), &["plain", "no effect: hipe_compile"]);
}

#[test]
fn sigterm_tells_clients_and_exits_cleanly() {
    let mut broker = Broker::start("");
    let (mut client, _silent) = (broker.raw(), broker.socket());
    broker.stop();
    assert_refused(client.reply(), "320 CONNECTION_FORCED");
}
