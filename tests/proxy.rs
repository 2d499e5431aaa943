//! The PROXY protocol.

use crate::support::*;

const CONFIG: &str = "proxy_protocol = true\ndefault_user = app\ndefault_pass = secret";
pub const V1: &[u8] = b"PROXY TCP4 192.0.2.1 192.0.2.9 1111 5672\r\n";
const V2: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\xc0\0\x02\x02\xc0\0\x02\x09\x08\xae\x16\x28";
const V2_LOCAL: &[u8] = b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0";

fn log_in(broker: &Broker, header: &[u8], login: &Login) -> Outcome<Method> {
    let mut client = broker.socket();
    header.chunks(5).for_each(|piece| client.write(piece));
    client.log_in(login)
}

#[test]
fn both_versions_give_the_clients_address() -> Outcome {
    let broker = Broker::start(CONFIG);
    for (header, address) in [(V1, "192.0.2.1:1111"), (V2, "192.0.2.2:2222")] {
        log_in(&broker, header, &Login::plain("app", "secret"))?;
        assert_refused(
            log_in(&broker, header, &Login::plain("app", "wrong")),
            "403",
        );
        broker.wait_for_log(address);
    }
    log_in(&broker, V2_LOCAL, &Login::plain("app", "secret")).map(drop)
}

#[test]
fn proxied_client_never_counts_as_loopback() -> Outcome {
    let mut broker = Broker::start("proxy_protocol = true");
    let claims_loopback = b"PROXY TCP4 127.0.0.1 127.0.0.1 1111 5672\r\n";
    for header in [V1, V2, V2_LOCAL, claims_loopback, b"PROXY UNKNOWN\r\n"] {
        assert_refused(
            log_in(&broker, header, &Login::default()),
            "403 ACCESS_REFUSED",
        );
    }
    broker.stop();
    broker.configure("proxy_protocol = true\nloopback_users.guest = false");
    broker.launch();
    log_in(&broker, V1, &Login::default()).map(drop)
}

#[test]
fn missing_bad_or_late_header_ends_the_connection() {
    let broker = Broker::start(&format!("{CONFIG}\nhandshake_timeout = 500"));
    let endless = [&b"PROXY "[..], &[b'x'; 200]].concat();
    for header in [&b""[..], b"PROXY TCP4 nonsense\r\n", &endless] {
        assert_refused(
            log_in(&broker, header, &Login::plain("app", "secret")),
            "hung up",
        );
    }
    let mut late = broker.socket();
    late.write(&V2[..20]);
    assert_eq!(late.receive(), Frame::End);
    broker.wait_for_log("no PROXY header within");
}
