//! A `warren serve` process, the commands that drive it, and the measuring of each step.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value as Json, json};
use warren_benches::evict;

use crate::client::Client;

pub const LOG_FILE: &str = "log";
const NEIGHBOUR: &str = "neighbour";
const NEIGHBOUR_LOAD: &str =
    "-p -e amq.default -k neighbour -u neighbour -f persistent -c 0 -r 1000 -s 256 -q 100";
/// The neighbour runs for at least this long, so that it meets what a quick step leaves behind.
const NEIGHBOUR_TIME_MIN: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(5);
const PATIENCE: Duration = Duration::from_secs(1800);

/// A child process that is killed when this is dropped.
struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

pub struct Node {
    process: Option<Process>,
    cgroup_members: Option<PathBuf>,
    directory: PathBuf,
    binary: PathBuf,
    scenario: &'static str,
    scale: f64,
    port: u16,
    pub descriptors_max: Option<u32>,
}

pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep(POLL_INTERVAL);
    }
}

fn free_port() -> u16 {
    let address = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
    address.expect("a free port").port()
}

fn output(command: &mut Command) -> Vec<u8> {
    let output = command.output().expect("starting a command");
    assert!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

impl Node {
    pub fn new(
        binary: PathBuf,
        directory: PathBuf,
        cgroup_members: Option<PathBuf>,
        scenario: &'static str,
        scale: f64,
    ) -> Self {
        Self {
            process: None,
            cgroup_members,
            directory,
            binary,
            scenario,
            scale,
            port: free_port(),
            descriptors_max: None,
        }
    }

    /// A count of the full run, at this run's scale.
    pub fn scaled(&self, count: u64) -> u64 {
        (count as f64 * self.scale).ceil() as u64
    }

    /// Starts the broker for the first time, with queues given by name and arguments. There is also
    /// the queue `other`, to which the delayed exchange `later` leads.
    pub fn start(&mut self, queues: impl IntoIterator<Item = (String, Json)>) {
        let queues = queues
            .into_iter()
            .chain([NEIGHBOUR, "other"].map(|name| (name.to_owned(), json!({}))));
        let queues = queues
            .map(|(name, arguments)| json!({"vhost": "/", "name": name, "arguments": arguments}));
        let definitions = json!({
            "vhosts": [{"name": "/"}],
            "users": [{"name": "guest", "password": "guest", "tags": "administrator"}],
            "permissions": [{"user": "guest", "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}],
            "queues": Vec::from_iter(queues),
            "exchanges": [{"vhost": "/", "name": "later", "type": "x-delayed-message", "arguments": {"x-delayed-type": "fanout"}}],
            "bindings": [{"vhost": "/", "source": "later", "destination": "other", "destination_type": "queue"}],
        });
        let path = self.path("definitions.json");
        fs::write(&path, definitions.to_string()).expect("writing the definitions");
        self.launch(&format!("load_definitions = {}", path.display()));
    }

    /// Kills the broker, and starts it again after `downtime` with a cold page cache.
    pub fn crash(&mut self, downtime: Duration) {
        self.process = None;
        evict(&self.path("data"));
        thread::sleep(downtime);
        let began = Instant::now();
        self.launch("");
        self.report(
            "start after kill -9",
            began.elapsed(),
            self.memory_bytes(),
            "",
            "",
        );
    }

    /// Runs one step while a second queue is in use, and prints its row. `work` gives the result.
    pub fn step(&self, name: &str, work: impl FnOnce() -> String) {
        let mut client = self.client();
        wait_until("the last neighbour has gone", || {
            client.inspect(NEIGHBOUR).1 == 0
        });
        let mut neighbour = self.spawn_perf(NEIGHBOUR_LOAD);
        wait_until("the neighbour has started", || {
            client.inspect(NEIGHBOUR).1 > 0
        });

        let (running, stopped) = mpsc::channel::<()>();
        let (elapsed, result, peak_bytes) = thread::scope(|scope| {
            let sampler = scope.spawn(move || {
                let mut peak_bytes = 0;
                while stopped.recv_timeout(2 * POLL_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    peak_bytes = self.memory_bytes().max(peak_bytes);
                }
                peak_bytes
            });
            let began = Instant::now();
            let result = work();
            let elapsed = began.elapsed();
            thread::sleep(NEIGHBOUR_TIME_MIN.saturating_sub(elapsed));
            drop(running);
            (elapsed, result, sampler.join().expect("sampling memory"))
        });

        kill_process(Pid::from_child(&neighbour.0), Signal::INT).expect("stopping the neighbour");
        let summary = neighbour.0.stdout.take().expect("it is piped");
        let summary: Json = serde_json::from_reader(summary).expect("the neighbour's summary");
        let milliseconds = |name| {
            summary["confirmed"]["latency_us"][name]
                .as_f64()
                .expect("a latency")
                / 1e3
        };
        let latency = format!("{:.1} / {:.1}", milliseconds("p99"), milliseconds("max"));
        self.report(name, elapsed, peak_bytes, &latency, &result);
    }

    pub fn client(&self) -> Client {
        Client::connect(self.port).expect("connecting to the broker")
    }

    /// Runs `warren perf` to its end, and returns its summary.
    pub fn perf(&self, flags: &str) -> Json {
        serde_json::from_slice(&output(&mut self.perf_command(flags))).expect("a summary")
    }

    fn spawn_perf(&self, flags: &str) -> Process {
        let mut command = self.perf_command(flags);
        Process(
            command
                .stdout(Stdio::piped())
                .stderr(Stdio::null())
                .spawn()
                .expect("starting warren perf"),
        )
    }

    /// Runs `warren ctl`, and returns what it prints.
    pub fn ctl(&self, words: &[&str]) -> String {
        let mut command = Command::new(&self.binary);
        command
            .args(["ctl", "--data-dir"])
            .arg(self.path("data"))
            .args(words);
        String::from_utf8(output(&mut command)).expect("text")
    }

    /// The broker's anonymous resident memory.
    pub fn memory_bytes(&self) -> u64 {
        let id = self.process.as_ref().expect("the broker runs").0.id();
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
        let field = status
            .lines()
            .find_map(|line| line.strip_prefix("RssAnon:"));
        let kibibytes =
            field.and_then(|field| field.trim().strip_suffix(" kB")?.parse::<u64>().ok());
        kibibytes.expect("the broker has died") * 1024
    }

    fn report(
        &self,
        step: &str,
        elapsed: Duration,
        memory_bytes: u64,
        latency: &str,
        result: &str,
    ) {
        let (scenario, seconds, megabytes) = (
            self.scenario,
            elapsed.as_secs_f64(),
            memory_bytes as f64 / 1e6,
        );
        println!("| {scenario} | {step} | {seconds:.3} | {megabytes:.0} | {latency} | {result} |");
    }

    fn perf_command(&self, flags: &str) -> Command {
        let mut command = Command::new(&self.binary);
        let address = format!("amqp://guest:guest@127.0.0.1:{}", self.port);
        command
            .args(["perf", "--json", "-h", &address])
            .args(flags.split_whitespace());
        command
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// Returns once a client has logged in.
    fn launch(&mut self, more_config: &str) {
        let (port, management_port) = (self.port, free_port());
        let config = format!(
            "listeners.tcp.default = 127.0.0.1:{port}\nmanagement.tcp.port = {management_port}\n{more_config}"
        );
        fs::write(self.path("warren.conf"), config).expect("writing the configuration");

        let mut script = String::new();
        if let Some(members) = &self.cgroup_members {
            script += &format!("echo $$ > '{}' && ", members.display());
        }
        if let Some(count) = self.descriptors_max {
            script += &format!("ulimit -n {count} && ");
        }
        let log = File::create(self.path(LOG_FILE)).expect("making the log");
        let mut command = Command::new("sh");
        command
            .args(["-c", &(script + r#"exec "$0" "$@""#)])
            .arg(&self.binary);
        command.args(["serve", "--data-dir"]).arg(self.path("data"));
        command.arg("--config").arg(self.path("warren.conf"));
        command
            .stdout(log.try_clone().expect("sharing the log"))
            .stderr(log);
        let process = self
            .process
            .insert(Process(command.spawn().expect("starting the broker")));
        wait_until("the broker listens", || {
            assert_eq!(
                process.0.try_wait().ok(),
                Some(None),
                "the broker did not start"
            );
            Client::connect(port).is_ok()
        });
    }
}
