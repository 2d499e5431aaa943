//! TLS, client certificates and EXTERNAL.

use std::net::TcpStream;
use std::sync::Arc;

use rcgen::SigningKey;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, IsCa, KeyPair,
};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned, SupportedProtocolVersion,
};
use x509_cert::der::asn1::BitString;
use x509_cert::der::{Any, Decode, Encode};

use crate::support::*;

const CONFIG: &str = "listeners.ssl.default = 127.0.0.1:0
    ssl_options.certfile = {dir}/server.pem
    ssl_options.keyfile = {dir}/server.key
    ssl_options.cacertfile = {dir}/authorities.pem
    auth_mechanisms.1 = PLAIN
    auth_mechanisms.2 = EXTERNAL";

pub type Authority = CertifiedIssuer<'static, KeyPair>;

fn parameters(name: &str) -> CertificateParams {
    let mut parameters = CertificateParams::new([format!("{name}.test")]).unwrap();
    parameters.distinguished_name = DistinguishedName::new();
    parameters
        .distinguished_name
        .push(DnType::OrganizationName, "Shop");
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters
}

pub fn authority(name: &str, parent: Option<&Authority>) -> Authority {
    let mut parameters = parameters(name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let key = KeyPair::generate().unwrap();
    match parent {
        Some(parent) => CertifiedIssuer::signed_by(parameters, key, parent).unwrap(),
        None => CertifiedIssuer::self_signed(parameters, key).unwrap(),
    }
}

pub fn issue(name: &str, authority: &Authority) -> (rcgen::Certificate, KeyPair) {
    let key = KeyPair::generate().unwrap();
    (parameters(name).signed_by(&key, authority).unwrap(), key)
}

/// A client's certificate, and the key that it signs with.
type Identity = (CertificateDer<'static>, KeyPair);

fn identity(name: &str, authority: &Authority) -> Option<Identity> {
    let (certificate, key) = issue(name, authority);
    Some((certificate.into(), key))
}

/// A certificate of X.509 version 1, as `openssl x509 -req` makes them.
fn old_identity(parameters: CertificateParams, authority: &Authority) -> Identity {
    let key = KeyPair::generate().unwrap();
    let modern = parameters.signed_by(&key, authority).unwrap();
    let mut parts = Vec::<Any>::from_der(modern.der()).unwrap();
    // Leaves out the version, which is first, and the extensions, which are last.
    let fields = parts[0].decode_as::<Vec<Any>>().unwrap()[1..7].to_vec();
    let signature = authority.key().sign(&fields.to_der().unwrap()).unwrap();
    parts[0] = Any::encode_from(&fields).unwrap();
    parts[2] = Any::encode_from(&BitString::from_bytes(&signature).unwrap()).unwrap();
    (parts.to_der().unwrap().into(), key)
}

fn external() -> Login {
    Login {
        mechanism: "EXTERNAL",
        response: Vec::new(),
        ..Login::default()
    }
}

pub struct Site {
    pub broker: Broker,
    pub root: Authority,
}

impl Site {
    /// The broker's certificate comes from an intermediate that only `cacertfile` holds.
    fn new(config: &str) -> Self {
        let root = authority("root", None);
        let intermediate = authority("intermediate", Some(&root));
        let (certificate, key) = issue("broker", &intermediate);
        let broker = Broker::new(&format!("{CONFIG}\n{config}"));
        broker.write("authorities.pem", root.pem() + &intermediate.pem());
        broker.write("server.pem", certificate.pem());
        broker.write("server.key", key.serialize_pem());
        Self { broker, root }
    }

    pub fn start(config: &str) -> Self {
        let mut site = Self::new(config);
        site.broker.launch();
        site
    }

    fn socket(&self) -> RawClient {
        RawClient::connect(("127.0.0.1", self.broker.ports[1]))
    }

    fn connect(&self, identity: Option<Identity>) -> RawClient {
        self.secure(self.socket(), &TLS13, identity)
    }

    fn secure(
        &self,
        client: RawClient,
        version: &'static SupportedProtocolVersion,
        identity: Option<Identity>,
    ) -> RawClient {
        client.wrap(|socket| StreamOwned::new(self.session(version, identity), socket))
    }

    #[allow(deprecated)] // As in warren-net.
    fn session(
        &self,
        version: &'static SupportedProtocolVersion,
        identity: Option<Identity>,
    ) -> ClientConnection {
        let mut roots = RootCertStore::empty();
        roots.add(self.root.der().clone()).unwrap();
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&[version])
            .unwrap()
            .with_root_certificates(roots);
        let config = match identity {
            Some((certificate, key)) => {
                let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
                let key = provider.key_provider.load_private_key(key).unwrap();
                let pair = CertifiedKey::new(vec![certificate], key);
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair)))
            }
            None => builder.with_no_client_auth(),
        };
        ClientConnection::new(Arc::new(config), "broker.test".try_into().unwrap()).unwrap()
    }
}

#[test]
fn large_message_crosses_both_versions_of_tls() -> Outcome {
    let site = Site::start("");
    let body = numbered(1, 8 << 20).into_bytes();
    for version in [&TLS12, &TLS13] {
        let mut client = site.secure(site.socket(), version, None);
        client.log_in(&Login::default())?;
        client.open_channel(1)?;
        client.call(1, method!("queue.declare", 0, "q"))?;
        client.publish(1, method!("basic.publish", 0, "", "q"), PERSISTENT, &body);
        client.send(1, method!("basic.get", 0, "q", true));
        assert!(matches!(client.receive(), Frame::Message(.., got) if got == body));
    }
    Ok(())
}

#[test]
fn version_that_is_not_listed_is_refused() -> Outcome {
    let site = Site::start("ssl_options.versions.1 = tlsv1.3");
    assert_refused(site.secure(site.socket(), &TLS12, None).greet(), "hung up");
    site.connect(None).greet().map(drop)
}

#[test]
fn certificate_names_the_user_for_external() -> Outcome {
    for (source, user) in [
        ("distinguished_name", "CN=app,O=Shop"),
        ("common_name", "app"),
        ("subject_alternative_name", "app.test"),
    ] {
        let site = Site::start(&format!(
            "ssl_options.verify = verify_peer\nssl_cert_login_from = {source}\ndefault_user = {user}"
        ));
        site.connect(identity("app", &site.root))
            .log_in(&external())?;
        assert_refused(
            site.connect(identity("stranger", &site.root))
                .log_in(&external()),
            "403",
        );
    }
    Ok(())
}

#[test]
fn client_needs_a_certificate_from_a_trusted_authority() {
    let site = Site::start("ssl_options.verify = verify_peer");
    assert_refused(site.connect(None).greet(), "hung up");
    assert_refused(
        site.connect(identity("guest", &authority("root", None)))
            .greet(),
        "hung up",
    );
}

#[test]
fn certificate_of_version_one_is_checked_like_any_other() -> Outcome {
    let site = Site::start("ssl_options.verify = verify_peer\nssl_cert_login_from = common_name");
    let valid_in = |first_year, last_year| {
        let mut parameters = parameters("guest");
        parameters.not_before = rcgen::date_time_ymd(first_year, 1, 1);
        parameters.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        old_identity(parameters, &site.root)
    };
    for version in [&TLS12, &TLS13] {
        let log_in = |identity| {
            site.secure(site.socket(), version, Some(identity))
                .log_in(&external())
        };
        log_in(valid_in(2000, 3000))?;
        for refused in [
            valid_in(2000, 2001),
            valid_in(2999, 3000),
            old_identity(parameters("guest"), &authority("root", None)),
            (valid_in(2000, 3000).0, KeyPair::generate().unwrap()),
        ] {
            assert_refused(log_in(refused), "hung up");
        }
    }
    Ok(())
}

#[test]
fn external_needs_a_verified_certificate() -> Outcome {
    let site =
        Site::start("ssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = false");
    site.connect(None).log_in(&Login::default())?;
    let claim = Login {
        response: b"guest".into(),
        ..external()
    };
    assert!(site.connect(None).log_in(&claim).is_err());
    assert!(site.broker.socket().log_in(&claim).is_err());

    let unverified = Site::start("ssl_cert_login_from = common_name");
    assert!(
        unverified
            .connect(identity("guest", &unverified.root))
            .log_in(&external())
            .is_err()
    );
    Ok(())
}

#[test]
fn proxy_header_comes_before_tls() -> Outcome {
    let site = Site::start("proxy_protocol = true\nloopback_users = none");
    let mut client = site.socket();
    client.write(crate::proxy::V1);
    site.secure(client, &TLS13, None)
        .log_in(&Login::default())
        .map(drop)
}

#[test]
fn stalled_handshake_is_cut_off_and_delays_nobody() -> Outcome {
    let site = Site::start("ssl_handshake_timeout = 2000");
    let mut stalled = site.socket();
    site.connect(None).greet()?;
    assert!(!site.broker.log().contains("no TLS handshake"));
    assert_eq!(stalled.receive(), Frame::End);
    Ok(())
}

#[test]
fn unusable_key_is_named_at_start_up() {
    let mut site = Site::new("");
    for key in [
        KeyPair::generate().unwrap().serialize_pem(),
        "not a key".to_owned(),
    ] {
        site.broker.write("server.key", key);
        let line = site.broker.refusal();
        assert!(
            line.contains("ssl_options.keyfile") && line.contains("server.key"),
            "{line}"
        );
    }
    assert!(!site.broker.data_directory.exists());
}

#[test]
fn only_the_listed_cipher_suites_are_spoken() {
    let site = Site::start("ssl_options.ciphers.1 = ECDHE-ECDSA-AES128-GCM-SHA256");
    let log_in = |version| {
        site.secure(site.socket(), version, None)
            .log_in(&Login::default())
    };
    assert!(log_in(&TLS12).is_ok());
    assert!(log_in(&TLS13).is_err());
}

#[test]
fn http_api_is_served_over_tls() {
    let site = Site::start(
        "management.ssl.port = 0
        management.ssl.certfile = {dir}/server.pem
        management.ssl.keyfile = {dir}/server.key
        management.ssl.cacertfile = {dir}/authorities.pem",
    );
    let socket = TcpStream::connect(("127.0.0.1", site.broker.ports_for("HTTPS")[0]));
    let stream = StreamOwned::new(site.session(&TLS13, None), socket.unwrap());
    let login = "Authorization: Basic Z3Vlc3Q6Z3Vlc3Q=\r\n";
    let answer = Answer::over(stream, "GET /api/whoami", login, "");
    assert_eq!(answer.expect(200)["name"], "guest");
}
