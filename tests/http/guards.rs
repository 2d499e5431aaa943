//! Logins, other sites' pages, bad requests, and the socket in the data directory.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;

use super::*;

#[test]
fn bad_login_is_challenged_unless_a_page_asks() {
    let broker = Broker::start("");
    let anonymous = Http::anonymous(broker.ports_for("HTTP")[0]);
    let garbled = anonymous.with_header("Authorization", "Basic !");
    for http in [
        broker.http_as("guest", "wrong"),
        broker.http_as("nobody", ""),
        garbled,
        anonymous,
    ] {
        for path in ["/overview", "/no-such-path"] {
            let answer = http.call("GET", path, NONE);
            answer.expect(401);
            assert!(answer.head.contains("www-authenticate: basic"));
        }
        let answer = (http.with_header("X-Requested-With", "fetch")).call("GET", "/whoami", NONE);
        assert!(answer.status == 401 && !answer.head.contains("www-authenticate"));
    }
    assert!(!broker.log().contains("wrong"));
}

#[test]
fn another_site_cannot_use_a_logged_in_browser() {
    let broker = Broker::start("");
    let browser = broker.http().with_header("Host", "localhost:15672");
    for (name, value, status) in [
        ("Origin", "http://other.test", 403),
        ("Origin", "http://localhost:8080", 403),
        ("Origin", "null", 403),
        ("Sec-Fetch-Site", "cross-site", 403),
        ("Sec-Fetch-Site", "same-site", 403),
        ("Origin", "http://localhost:15672", 201),
        ("Sec-Fetch-Site", "same-origin", 204),
    ] {
        let answer = browser.with_header(name, value).put("/vhosts/v", NONE);
        assert_eq!(answer.status, status, "{name}: {value}");
        assert!(!answer.head.contains("access-control"));
    }
}

#[test]
fn guest_is_refused_under_a_name_that_is_not_this_machines() {
    let broker = Broker::start("");
    let rebound = broker.http().with_header("Host", "other.test:15672");
    (rebound.call("GET", "/whoami", NONE)).expect_refusal(401, "only log in via localhost");
    let user = add_user(&broker, "app", "management");
    user.with_header("Host", "broker.test").get("/whoami");
}

#[test]
fn bad_requests_are_refused_with_their_cause() {
    let broker = Broker::start("");
    let http = broker.http();
    let long = "x".repeat(256);
    for (line, body, status, cause) in [
        ("PUT /api/queues/%2F/q", "{", 400, "invalid JSON"),
        ("PUT /api/queues/%2F/q", "[]", 400, "JSON object"),
        (
            "PUT /api/queues/%2F/q",
            r#"{"durabel": true}"#,
            400,
            "did you mean",
        ),
        (
            "PUT /api/queues/%2F/q",
            r#"{"arguments": {"x-max-length": -1}}"#,
            400,
            "x-max-length",
        ),
        (
            &format!("PUT /api/queues/%2F/{long}"),
            "",
            400,
            "longer than 255",
        ),
        (
            &format!("PUT /api/vhost-limits/%2F/{long}"),
            r#"{"value": 1}"#,
            400,
            "longer than 255",
        ),
        ("PUT /api/queues/%2F/%FF", "", 400, "UTF-8"),
        ("PUT /api/queues/nowhere/q", "", 404, "no vhost"),
        (
            "PUT /api/exchanges/%2F/e",
            r#"{"type": "round"}"#,
            400,
            "unknown exchange type",
        ),
        (
            "PUT /api/vhosts/v",
            r#"{"default_queue_type": "stream"}"#,
            400,
            "stream",
        ),
        ("GET /api/vhosts/v", "", 404, "Not Found"),
        ("GET /api/queues?page=0", "", 400, "counts from 1"),
        ("GET /api/queues?page=1&page_size=501", "", 400, "500"),
        (
            "GET /api/queues?page=18446744073709551615",
            "",
            400,
            "out of range",
        ),
        (
            "GET /api/queues?name=(&use_regex=true",
            "",
            400,
            "regular expression",
        ),
        (
            "GET /api/overview?lengths_age=60&lengths_incr=0",
            "",
            400,
            "go together",
        ),
        (
            "GET /api/overview?lengths_age=999999&lengths_incr=1",
            "",
            400,
            "2000 samples",
        ),
        ("GET /api/no-such-path", "", 404, "Not Found"),
    ] {
        http.send(line, body).expect_refusal(status, cause);
    }
    assert_eq!(http.send("PATCH /api/overview", "").status, 405);
    let large = http.with_header("Content-Length", "16777217");
    (large.send("PUT /api/queues/%2F/q", "")).expect_refusal(413, "16777216 bytes");
}

#[test]
fn owner_needs_no_password_however_long_the_path_and_after_a_crash() {
    let mut broker = Broker::new("default_user = somebody");
    broker.data_directory = broker.path(&"deep".repeat(40));
    broker.launch();
    broker.kill();
    broker.launch();
    let socket = broker.data_directory.join("ctl.sock");
    assert_eq!(
        fs::metadata(&socket).unwrap().permissions().mode() & 0o777,
        0o600
    );

    let short = tempfile::tempdir().unwrap();
    symlink(&socket, short.path().join("link")).unwrap();
    let send = |line| {
        let stream = UnixStream::connect(short.path().join("link")).unwrap();
        Answer::over(stream, line, "", "")
    };
    send("PUT /api/vhosts/v").expect(201);
    send("PUT /api/queues/v/q").expect(201);
    assert_eq!(send("GET /api/vhosts/v/permissions").expect(200), json!([]));
    broker.stop();
    assert!(!socket.exists());
}

#[test]
fn port_in_use_stops_the_start_before_the_store_opens() {
    let holder = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = holder.local_addr().unwrap();
    for key in ["management.tcp.port", "prometheus.tcp.port"] {
        let mut broker = Broker::new(&format!("{key} = {}", address.port()));
        assert!(broker.refusal().contains(&address.to_string()));
        assert!(!broker.data_directory.exists());
    }
}
