//! Settings from the file and from variables take effect in a running broker.

use std::os::unix::net::UnixDatagram;
use std::process::Command;

use crate::support::*;

#[test]
fn variables_override_the_file_and_the_log_names_both() {
    let mut broker =
        Broker::new("default_user = file\ndefault_pass = $(SEED)\nhipe_compile = true");
    broker.environment = vec![
        ("SEED", "s3cret".to_owned()),
        ("RABBITMQ_DEFAULT_USER", "app".to_owned()),
        ("WARREN_DEFAULT_VHOST", "shop".to_owned()),
    ];
    broker.launch();
    assert!(Connection::open(broker.ports[0], "app", "s3cret", "shop").is_ok());

    let log = broker.log();
    let file = broker.path("warren.conf");
    let sources = format!(
        "{}, RABBITMQ_DEFAULT_USER, WARREN_DEFAULT_VHOST",
        file.display()
    );
    assert!(log.contains(&sources) && log.contains("no effect: hipe_compile"));
    assert!(!log.contains("s3cret"));
}

#[test]
fn directory_is_checked_in_the_order_of_its_names_without_starting() {
    let broker = Broker::new("");
    broker.write("20-late.conf", "heartbeat = 5");
    broker.write("10-early.conf", "heartbeat = never");
    broker.write("notes.txt", "not a setting");
    let check = || {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warren"));
        command.args(["serve", "--check", "--config", "."]);
        command.current_dir(broker.path("")).output().unwrap()
    };
    let said = String::from_utf8(check().stdout).unwrap();
    assert!(said.contains("./10-early.conf, ./20-late.conf"), "{said}");
    assert!(!broker.path("warren-data").exists());

    broker.write("30-last.conf", "heartbeat = never");
    assert_eq!(check().status.code(), Some(1));
}

#[test]
fn default_queue_type_holds_for_new_queues_only() -> Outcome {
    let (mut broker, channel) = start();
    channel.queue("old", NONE)?;
    broker.configure("default_queue_type = quorum");
    let channel = broker.restart();
    channel.queue("old", NONE)?;
    channel.queue("old", json!({"x-queue-type": "classic"}))?;
    channel.queue("new", NONE)?;
    channel.queue("new", json!({"x-queue-type": "quorum"}))
}

#[test]
fn channels_and_consumers_are_limited() -> Outcome {
    let (broker, channel) = start_with("channel_max_per_node = 1\nconsumer_max_per_channel = 1");
    let mut second = broker.socket();
    second.log_in(&Login::default())?;
    assert_refused(
        second.open_channel(1),
        "530 NOT_ALLOWED - number of channels",
    );

    channel.queue("q", NONE)?;
    let _first = channel.consume("q")?;
    assert_refused(
        channel.consume("q").map(drop),
        "530 NOT_ALLOWED - reached maximum (1)",
    );
    Ok(())
}

#[test]
fn large_message_passes_through_small_socket_buffers() -> Outcome {
    let (_broker, channel) = start_with(
        "tcp_listen_options.sndbuf = 32768\ntcp_listen_options.recbuf = 32768\n\
         tcp_listen_options.backlog = 8\ntcp_listen_options.keepalive = true",
    );
    channel.queue("q", NONE)?;
    channel.fill("q", [numbered(7, 1 << 20)])?;
    assert_eq!(number_of(&channel.get("q")?.body), 7);
    Ok(())
}

#[test]
fn service_manager_is_told_when_the_broker_is_ready() {
    // The broker's own directory may be too deep for a socket's address.
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut broker = Broker::new("");
    broker.environment = vec![("NOTIFY_SOCKET", path.display().to_string())];
    broker.launch();
    let mut message = [0; 64];
    manager.recv(&mut message).unwrap();
    assert!(message.starts_with(b"READY=1"));
}
