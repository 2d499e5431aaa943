//! A file written for RabbitMQ loads, and later files and variables override earlier ones.

use std::path::Path;

use tracing::level_filters::LevelFilter;
use warren_config::{Config, ConfigError, Environment, LogTarget, Watermark};

fn load(texts: &[&str], variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let names = ["a.conf", "b.conf"].map(Path::new);
    let files: Vec<_> = texts.iter().copied().zip(names).collect();
    Config::combine(&files, &Environment::from_iter(variables.iter().copied()))
}

fn fault(text: &str) -> String {
    load(&[text], &[]).unwrap_err().to_string()
}

#[test]
fn keys_for_erlang_share_one_notice() {
    let text = "hipe_compile = true\nraft.wal_max_size_bytes = 1\nheartbeat = 5\n\
                tcp_listen_options.exit_on_close = false\nlog.exchange = false";
    let notices = load(&[text], &[]).unwrap().notices;
    let keys = "hipe_compile, raft.wal_max_size_bytes, tcp_listen_options.exit_on_close";
    assert!(
        matches!(&notices[..], [only] if only.ends_with(keys)),
        "{notices:?}"
    );
}

#[test]
fn every_fault_is_reported_at_once() {
    let text = "hipe_compil = true\nmqtt.vhost = /\nlog.syslog = true\n\
                cluster_formation.peer_discovery_backend = k8s\n[{rabbit, []}].";
    assert_eq!(
        fault(text),
        "a.conf:1: hipe_compil: unknown setting; did you mean hipe_compile?\n\
         a.conf:2: mqtt.vhost: Warren does not support MQTT\n\
         a.conf:3: log.syslog: Warren supports only the value false\n\
         a.conf:4: cluster_formation.peer_discovery_backend: Warren does not support clustering\n\
         a.conf:5: expected key = value; sections and Erlang terms are not read"
    );
}

#[test]
fn variables_override_files_and_are_named_as_sources() {
    let variables = [
        ("RABBITMQ_DEFAULT_USER", "rabbit"),
        ("RABBITMQ_DEFAULT_PASS", "'a#$(b)"),
        ("RABBITMQ_DEFAULT_VHOST", ""),
        ("RABBITMQ_NODE_PORT", "7"),
        ("WARREN_DEFAULT_USER", "warren"),
        ("WARREN_LOOPBACK_USERS_GUEST", "false"),
        ("WARREN_LOOPBACK_USERS_Root_1", "true"),
        ("WARREN_DISK_FREE_LIMIT_RELATIVE", "2"),
    ];
    let first = "heartbeat = 1\nlisteners.tcp.default = 1\ndisk_free_limit.absolute = 1";
    let config = load(&[first, "HEARTBEAT = 2\ndefault_user = file"], &variables).unwrap();
    assert_eq!(config.heartbeat_seconds, 2);
    assert_eq!(config.default_account.user, "warren");
    assert_eq!(config.default_account.vhost, "/");
    assert!(config.default_account.password.verify("'a#$(b)"));
    assert!(matches!(config.listeners[..], [only] if only.address.port() == 7));
    assert_eq!(Vec::from_iter(config.loopback_users), ["Root_1"]);
    assert_eq!(config.disk_free_limit, Watermark::Relative(2.0));
    assert_eq!(
        config.sources[..3],
        ["a.conf", "b.conf", "RABBITMQ_DEFAULT_PASS"]
    );
    assert_eq!(config.notices, [""; 0]);
}

#[test]
fn variables_are_put_into_values_once() {
    let config = load(&["default_user = $(a b)-$(A)$(A)"], &[("A", "$(B)")]).unwrap();
    assert_eq!(config.default_account.user, "$(a b)-$(B)$(B)");
}

#[test]
fn misspelt_variable_is_an_error_but_one_from_kubernetes_is_not() {
    let error = load(&[], &[("WARREN_HARTBEAT", "1")]).unwrap_err();
    assert_eq!(
        error.to_string(),
        "WARREN_HARTBEAT: unknown setting; did you mean WARREN_HEARTBEAT?"
    );
    let config = load(&[], &[("WARREN_PORT", "tcp://10.0.0.1:5672")]).unwrap();
    assert_eq!(
        config.notices,
        ["these variables name no setting: WARREN_PORT"]
    );
}

#[test]
fn listeners_that_are_turned_off_stay_off() {
    let config = load(
        &["listeners.tcp.1 = 1"],
        &[("WARREN_LISTENERS_TCP", "none")],
    )
    .unwrap();
    assert!(config.listeners.is_empty());
    assert!(
        fault("listeners.tcp = none\nlisteners.tcp.1 = 1").contains("turns these listeners off")
    );
}

#[test]
fn relative_limits_follow_the_stated_memory() {
    let config = load(&["total_memory_available_override_value = 1GB"], &[]).unwrap();
    assert_eq!(
        config.memory_high_watermark,
        Watermark::Absolute(400_000_000)
    );
}

#[test]
fn only_listed_cipher_suites_are_offered() {
    let tls = "listeners.ssl.1 = 1\nssl_options.certfile = c\nssl_options.keyfile = k\n\
               ssl_options.ciphers.1 = DHE-RSA-AES256-SHA\n";
    assert!(fault(tls).contains("none of these cipher suites"));
    let more = "ssl_options.ciphers.10 = TLS_AES_128_GCM_SHA256\n\
                ssl_options.ciphers.9 = ECDHE-RSA-AES256-GCM-SHA384";
    let config = load(&[tls, more], &[]).unwrap();
    assert_eq!(config.tls.unwrap().cipher_suites, [0xc030, 0x1301]);
    assert!(config.notices[0].contains("DHE-RSA-AES256-SHA"));
}

#[test]
fn log_file_is_found_from_its_name_and_directory() {
    let path = |text| {
        let output = load(&[text], &[]).unwrap().logging.outputs.pop()?;
        match output.target {
            LogTarget::File(path, _) => Some((path.display().to_string(), output.level)),
            _ => None,
        }
    };
    let at = |path: &str, level| Some((path.to_owned(), level));
    assert_eq!(path("log.dir = /l"), at("/l/warren.log", LevelFilter::INFO));
    assert_eq!(
        path("log.dir = /l\nlog.file = /r.log"),
        at("/r.log", LevelFilter::INFO)
    );
    assert_eq!(
        path("log.file = r\nlog.default.level = error"),
        at("r", LevelFilter::ERROR)
    );
    assert_eq!(path("log.dir = /l\nlog.file = false"), None);
    assert!(load(&["log.file.level = debug"], &[]).unwrap().notices[0].contains("no effect"));
}

#[test]
fn weekly_rotation_falls_on_its_day_and_hour() {
    const SUNDAY_AT_23: u64 = 1_799_017_200;
    let config = load(&["log.file = f\nlog.file.rotation.date = $W0D23"], &[]).unwrap();
    let LogTarget::File(_, rotation) = &config.logging.outputs[1].target else {
        panic!("the file comes after the console");
    };
    let period = |seconds| rotation.schedule.unwrap().period_of(seconds);
    assert_eq!(period(SUNDAY_AT_23 - 1) + 1, period(SUNDAY_AT_23));
    assert_eq!(period(SUNDAY_AT_23), period(SUNDAY_AT_23 + 7 * 86_400 - 1));
    assert!(fault("log.file.rotation.date = $D24").contains("as in $D0"));
}
