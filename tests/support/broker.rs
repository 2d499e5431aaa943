//! A `warren serve` process and its files.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::thread;

use tempfile::TempDir;

use super::{Channel, Connection, Json, Login, RawClient, wait_until};

/// The process is killed, and its directory removed, when this is dropped.
pub struct Broker {
    directory: TempDir,
    process: Option<Child>,
    config: String,
    pub data_directory: PathBuf,
    /// Where it listens for AMQP, in the order of the configuration. The first is plain AMQP.
    pub ports: Vec<u16>,
    pub descriptors_max: Option<u32>,
    pub environment: Vec<(&'static str, String)>,
}

impl Broker {
    /// A broker that is not running yet. In `config`, `{dir}` stands for its directory.
    pub fn new(config: &str) -> Self {
        // The system's temporary directory may be in memory, where direct I/O and syncs differ.
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let mut broker = Self {
            data_directory: directory.path().join("data"),
            directory,
            process: None,
            config: String::new(),
            ports: Vec::new(),
            descriptors_max: None,
            environment: Vec::new(),
        };
        broker.configure(config);
        broker
    }

    pub fn start(config: &str) -> Self {
        let mut broker = Self::new(config);
        broker.launch();
        broker
    }

    pub fn with_definitions(config: &str, definitions: &Json) -> Self {
        let broker = Self::new(&format!(
            "{config}\nload_definitions = {{dir}}/definitions.json"
        ));
        broker.write("definitions.json", definitions.to_string());
        broker
    }

    /// Sets the configuration for the next launch.
    pub fn configure(&mut self, config: &str) {
        let config = config.replace("{dir}", self.directory.path().to_str().unwrap());
        self.config = format!("listeners.tcp.default = 127.0.0.1:0\n{config}\n");
        if !config.contains("management.tcp.port") {
            self.config += "management.tcp.port = 0\n";
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Starts the process and waits until it listens.
    pub fn launch(&mut self) {
        self.spawn();
        let listener_count = self.config.matches("listeners.").count();
        wait_until("the broker listens", || {
            assert_eq!(self.exit_status(), None, "the broker did not start");
            self.ports = self.ports_for("AMQP");
            self.ports.len() == listener_count
        });
    }

    /// The ports that the log names for a protocol. Those for AMQP are the last to open.
    pub fn ports_for(&self, protocol: &str) -> Vec<u16> {
        let (log, words) = (self.log(), format!("listening for {protocol} "));
        let lines = log.split_inclusive('\n').filter(|it| it.contains(&words));
        lines.filter_map(port_in).collect()
    }

    /// Starts a process that must fail, and returns the one line that it gives.
    pub fn refusal(&mut self) -> String {
        self.spawn();
        assert_eq!(self.wait().code(), Some(1));
        let log = self.log();
        assert_eq!(log.lines().count(), 1, "expected one line");
        log
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        assert_eq!(self.exit_status(), None, "the broker died by itself");
        self.process.as_mut().unwrap().kill().unwrap();
        self.wait();
    }

    /// SIGTERM, which must end in a clean exit.
    pub fn stop(&mut self) {
        self.signal("TERM");
        assert!(self.wait().success(), "the broker did not stop cleanly");
    }

    pub fn signal(&self, name: &str) {
        let id = self.process.as_ref().unwrap().id().to_string();
        let kill = Command::new("sh")
            .args(["-c", "kill -$0 $1", name, &id])
            .status();
        assert!(kill.unwrap().success());
    }

    /// Kills it, launches it again, and opens a channel.
    pub fn crash(&mut self) -> Channel {
        self.kill();
        self.launch();
        self.channel()
    }

    /// Stops it cleanly, launches it again, and opens a channel.
    pub fn restart(&mut self) -> Channel {
        self.stop();
        self.launch();
        self.channel()
    }

    /// What the latest process has printed.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into_owned()
    }

    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("the log says {text:?}"), || {
            self.log().contains(text)
        });
    }

    /// A figure in kB from the process's status, such as `RssAnon`, in bytes.
    #[cfg(target_os = "linux")]
    pub fn memory_bytes(&self, field: &str) -> u64 {
        let id = self.process.as_ref().unwrap().id();
        let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
            * 1024
    }

    /// Every file at or below this path in the data directory, sorted.
    pub fn files(&self, below: &str) -> Vec<PathBuf> {
        fn walk(path: &Path) -> Vec<PathBuf> {
            match fs::read_dir(path) {
                Ok(entries) => entries.flatten().flat_map(|it| walk(&it.path())).collect(),
                Err(_) => Vec::from_iter(path.is_file().then(|| path.to_owned())),
            }
        }
        let mut files = walk(&self.data_directory.join(below));
        files.sort();
        files
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.ports[0], "guest", "guest", "/").unwrap()
    }

    /// A channel on a connection of its own.
    pub fn channel(&self) -> Channel {
        self.connect().channel()
    }

    /// A raw client that has logged in and opened channel 1.
    pub fn raw(&self) -> RawClient {
        self.raw_with(&Login::default())
    }

    pub fn raw_with(&self, login: &Login) -> RawClient {
        let mut client = self.socket();
        client.log_in(login).unwrap();
        client.open_channel(1).unwrap();
        client
    }

    /// A raw client that has sent nothing yet.
    pub fn socket(&self) -> RawClient {
        RawClient::connect(("127.0.0.1", self.ports[0]))
    }

    fn spawn(&mut self) {
        assert!(self.process.is_none(), "the broker is already running");
        self.write("warren.conf", &self.config);
        let log = File::create(self.path("log")).unwrap();
        let limit = self
            .descriptors_max
            .map(|count| format!("ulimit -n {count};"));
        let process = Command::new("sh")
            .args(["-c", &(limit.unwrap_or_default() + r#"exec "$0" "$@""#)])
            .args([env!("CARGO_BIN_EXE_warren"), "serve", "--data-dir"])
            .arg(&self.data_directory)
            .arg("--config")
            .arg(self.path("warren.conf"))
            .envs(self.environment.clone())
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn();
        self.process = Some(process.unwrap());
    }

    fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.as_mut().unwrap().try_wait().unwrap()
    }

    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the broker exits", || self.exit_status().is_some());
        self.process.take().unwrap().wait().unwrap()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        let mut early_exit = None;
        if let Some(mut process) = self.process.take() {
            early_exit = process.try_wait().ok().flatten();
            let _ = process.kill().and_then(|()| process.wait());
        }
        // The test runner shows this only for a test that fails.
        println!("The broker's log:\n{}", self.log());
        assert!(
            early_exit.is_none() || thread::panicking(),
            "the broker died: {early_exit:?}"
        );
    }
}

fn port_in(line: &str) -> Option<u16> {
    let (_, rest) = line.strip_suffix('\n')?.split_once("listening")?;
    let (_, rest) = rest.split_once("127.0.0.1:")?;
    rest.split(|letter: char| !letter.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}
