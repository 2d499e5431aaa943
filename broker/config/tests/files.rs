//! Files are read as their authors meant them, or refused with the place and the cause.

use warren_config::{Config, Definitions, Mechanism, Watermark};
use warren_routing::Value;

fn config(text: &str) -> Config {
    Config::parse(text, "warren.conf".as_ref()).unwrap()
}

fn addresses(text: &str) -> Vec<String> {
    let listeners = config(text).listeners;
    listeners.iter().map(|it| it.address.to_string()).collect()
}

#[test]
fn defaults_listen_on_loopback_only() {
    assert_eq!(addresses(""), ["127.0.0.1:5672", "[::1]:5672"]);
    assert!(config("").loopback_users.contains("guest"));
}

#[test]
fn configured_listeners_replace_the_default() {
    let text = "listeners.tcp.1 = 1\nlisteners.tcp.2 = ::1:2\nlisteners.tcp.3 = 10.0.0.1:3";
    assert_eq!(addresses(text), ["[::]:1", "[::1]:2", "10.0.0.1:3"]);
    assert!(addresses("listeners.tcp = none").is_empty());
}

#[test]
fn file_saved_on_windows_with_comments_and_quotes_is_read() {
    let config = config(
        "\u{feff}# top\r\n\r\n\tHeartbeat=5 # short\r\ndefault_pass = 'a#b = c'\r\n\
         default_vhost = \"/shop\"\r\nauth_mechanisms.2 = plain\r\nauth_mechanisms.1 = EXTERNAL",
    );
    assert_eq!(config.heartbeat_seconds, 5);
    assert!(config.default_account.password.verify("a#b = c"));
    assert_eq!(config.default_account.vhost, "/shop");
    assert_eq!(
        config.auth_mechanisms,
        [Mechanism::External, Mechanism::Plain]
    );
    assert!(config.notices.is_empty());
}

#[test]
fn sizes_have_rabbitmqs_units() {
    let sizes = [
        ("7", 7),
        ("2k", 2000),
        ("2 MB", 2_000_000),
        ("1Gi", 1 << 30),
        ("1MiB", 1 << 20),
    ];
    for (text, size_bytes) in sizes {
        let config = config(&format!("disk_free_limit.absolute = {text}"));
        assert_eq!(config.disk_free_limit, Watermark::Absolute(size_bytes));
    }
}

#[test]
fn settings_without_effect_are_noticed() {
    let config = config(
        "heartbeat = 1\nheartbeat = 2\nssl_options.verify = verify_none\ndefault_pass = a#b\n\
         disk_free_limit.absolute = 1\ndisk_free_limit.relative = 2.0",
    );
    assert_eq!(config.heartbeat_seconds, 2);
    assert_eq!(config.disk_free_limit, Watermark::Absolute(1));
    let places: Vec<_> = config.notices.iter().map(|it| &it[12..13]).collect();
    assert_eq!(places, ["4", "1", "3", "5"]);
}

#[test]
fn bad_line_is_named_with_its_cause() {
    for (text, cause) in [
        ("heartbeat", "expected key = value"),
        ("heartbeat =", "heartbeat: the value is missing"),
        (
            "heartbeat = -1",
            "expected a number from 0 to 65535, found \"-1\"",
        ),
        ("default_user = 'a", "the closing quote is missing"),
        ("default_pass = \"a\"", "use single quotes"),
        ("default_pass = $(WARREN_UNSET)", "WARREN_UNSET is not set"),
        (
            "listener.tcp.default = 1",
            "did you mean listeners.tcp.default?",
        ),
        (
            "disk_free_limit = 1",
            "did you mean disk_free_limit.relative?",
        ),
        ("listeners.tcp.default = 70000", "expected a port"),
        (
            "listeners.ssl.default = 5671",
            "TLS needs ssl_options.certfile",
        ),
        ("max_message_size = 1GB", "a size from 1 to 536870912 bytes"),
        ("disk_free_limit.absolute = 1.5GB", "a whole size"),
        ("disk_free_limit.absolute = 99999999PB", "a whole size"),
        ("vm_memory_high_watermark.relative = NaN", "from 0 to 1"),
        ("management.tcp.ip = here", "an IP address"),
        ("default_permissions.read = (", "invalid regular expression"),
        ("stream.listeners.tcp.1 = 5552", "does not support streams"),
        ("auth_backends.1 = ldap", "does not support LDAP"),
        ("auth_oauth2.issuer = x", "does not support OAuth"),
        (
            "session_max_per_connection = 1",
            "does not support AMQP 1.0",
        ),
    ] {
        let error = Config::parse(&format!("\n{text}"), "a.conf".as_ref()).unwrap_err();
        let error = error.to_string();
        assert!(
            error.starts_with("a.conf:2: ") && error.contains(cause),
            "{error}"
        );
    }
}

#[test]
fn export_is_read_whole() {
    let text = r#"{"rabbit_version": "4.2.5", "policies": [], "parameters": [],
        "global_parameters": [{"name": "cluster_tags", "value": []}],
        "users": [{"name": "app", "tags": "a, b", "limits": {},
                   "password_hash": "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR"}],
        "vhosts": [{"name": "/", "metadata": {"default_queue_type": "classic"}}],
        "permissions": [{"user": "app", "vhost": "/", "configure": "", "write": "", "read": ""}],
        "topic_permissions": [{"user": "app", "vhost": "/", "exchange": "e", "write": "", "read": ""}],
        "exchanges": [{"name": "e", "vhost": "/", "type": "topic", "arguments": []}],
        "queues": [{"name": "q", "vhost": "/", "type": "quorum", "arguments": {"x-expires": 5}}],
        "bindings": [{"vhost": "/", "source": "e", "destination": "q", "destination_type": "queue"}]}"#;
    let definitions = Definitions::parse(text, "d.json".as_ref()).unwrap();
    assert!(definitions.users[0].password.verify("test12"));
    assert!(definitions.users[0].tags.contains("b"));
    assert!(definitions.exchanges[0].durable && !definitions.bindings[0].to_exchange);
    let arguments = &definitions.queues[0].arguments;
    assert_eq!(arguments.get("x-expires"), Some(&Value::I64(5)));
    assert_eq!(arguments.get("x-queue-type"), Some(&"quorum".into()));
}

#[test]
fn bad_entry_is_named() {
    for (text, cause) in [
        ("{", "invalid JSON: EOF while parsing an object at line 1"),
        (r#"{"queus": []}"#, r#"did you mean "queues"?"#),
        (
            r#"{"queues": [{"name": "q"}]}"#,
            r#"queues[0] "q": "vhost" is missing"#,
        ),
        (
            r#"{"users": [{"name": "u", "password_hash": "AA=="}]}"#,
            "has 1 bytes",
        ),
        (
            r#"{"policies": [{"name": "ha"}]}"#,
            r#""ha": "vhost" is missing"#,
        ),
        (
            r#"{"parameters": [{"name": "s"}]}"#,
            r#""s": "vhost" is missing"#,
        ),
        (
            r#"{"global_parameters": [{"name": "g"}]}"#,
            r#""g": "value" is missing"#,
        ),
    ] {
        let error = Definitions::parse(text, "d.json".as_ref()).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}
