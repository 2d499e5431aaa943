//! The log goes where it is told to, and no output of it can hold the broker up.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::Command;

use crate::support::*;

fn read(broker: &Broker, name: &str) -> String {
    fs::read_to_string(broker.path(name)).unwrap_or_default()
}

fn wait_for(broker: &Broker, name: &str, text: &str) {
    wait_until(&format!("{name} says {text:?}"), || {
        read(broker, name).contains(text)
    });
}

/// Has the broker log `count` lines of over 250 bytes each.
fn provoke_lines(broker: &Broker, count: usize) {
    let connection = broker.connect();
    for _ in 0..count {
        assert_refused(connection.channel().depth(&"q".repeat(200)), "404");
    }
}

#[test]
fn each_output_has_its_own_level_and_format() {
    let config = "log.dir = {dir}/logs\nlog.file.level = warning\nlog.file.formatter = json\n\
                  log.channel.level = none";
    let mut broker = Broker::start(config);
    provoke_lines(&broker, 1);
    assert!(Connection::open(broker.ports[0], "guest", "wrong", "/").is_err());
    broker.stop();

    let console = broker.log();
    assert!(console.contains("opened a connection") && !console.contains("closing channel"));
    let file = read(&broker, "logs/warren.log");
    assert!(file.contains("refused a login"));
    for line in file.lines() {
        assert_eq!(serde_json::from_str::<Json>(line).unwrap()["level"], "WARN");
    }
}

#[test]
fn hangup_opens_the_file_anew() {
    let broker = Broker::start("log.file = {dir}/a.log");
    wait_for(&broker, "a.log", "listening");
    fs::rename(broker.path("a.log"), broker.path("old.log")).unwrap();
    broker.signal("HUP");
    wait_for(&broker, "a.log", "reopened");
    provoke_lines(&broker, 1);
    wait_for(&broker, "a.log", "closing channel");
    assert!(!read(&broker, "old.log").contains("closing channel"));
}

#[test]
fn rotation_bounds_the_size_and_number_of_files() {
    let config =
        "log.file = {dir}/a.log\nlog.file.rotation.size = 2000\nlog.file.rotation.count = 2";
    let mut broker = Broker::start(config);
    provoke_lines(&broker, 40);
    broker.stop();
    for name in ["a.log", "a.log.0", "a.log.1"] {
        assert!((1..=2000).contains(&read(&broker, name).len()), "{name}");
    }
    assert!(read(&broker, "a.log").contains("stopped") && !broker.path("a.log.2").exists());
}

#[test]
fn output_that_nobody_reads_costs_only_its_own_lines() {
    let mut broker = Broker::new("log.file = {dir}/pipe");
    let made = Command::new("mkfifo").arg(broker.path("pipe")).status();
    assert!(made.unwrap().success());
    let pipe = File::options()
        .read(true)
        .write(true)
        .open(broker.path("pipe"))
        .unwrap();
    broker.launch();

    let login = Login {
        response: format!("\0{}\0wrong", "u".repeat(3000)).into_bytes(),
        ..Login::default()
    };
    let refuse = |count| (0..count).for_each(|_| assert!(broker.socket().log_in(&login).is_err()));

    // More than the pipe and the broker's queue hold together.
    refuse(500);
    let lines = BufReader::new(&pipe).lines().map(Result::unwrap);
    let written = lines
        .take_while(|it| !it.contains("was slow or full"))
        .filter(|it| it.contains("refused a login"))
        .count();
    assert!((300..500).contains(&written), "{written}");

    refuse(50);
    broker.stop();
    assert_eq!(broker.log().matches("refused a login").count(), 550);
}

#[cfg(target_os = "linux")]
#[test]
fn full_output_does_not_stop_the_broker() -> Outcome {
    let (mut broker, channel) = start_with("log.file = /dev/full");
    channel.queue("q", NONE)?;
    channel.fill("q", ["kept"])?;
    assert_eq!(broker.restart().drain("q")?, ["kept"]);
    Ok(())
}

#[test]
fn failed_start_is_in_the_file_too() {
    let mut broker = Broker::new("log.file = {dir}/a.log\nload_definitions = {dir}/absent.json");
    assert!(broker.refusal().contains("absent.json"));
    assert!(read(&broker, "a.log").contains("absent.json"));

    broker.configure("log.file = {dir}/a.log/b.log");
    assert!(broker.refusal().contains("cannot open the log file"));
}
