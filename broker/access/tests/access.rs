//! Passwords and patterns behave as they do in RabbitMQ.

use warren_access::{
    Access, HashAlgorithm, HashError, PasswordHash, Pattern, Permissions, TopicPermissions,
};

/// `test12`, salted with 90 8d c6 0a.
const HASHES: [(&str, &str); 3] = [
    (
        "rabbit_password_hashing_sha256",
        "kI3GCqW5JLMJa4iX1lo7X4D6XbYqlLgxIs30+P6tENUV2POR",
    ),
    (
        "SHA512",
        "kI3GChuNuIYf8lRbCCxZjgjKwsY19ns6+uFO0zcXRBGA/XGJPYD8OWMy7EB8TaOmAzjP2azv84GbINYwX2cDWb4DHnc=",
    ),
    (
        "rabbit_password_hashing_md5",
        "kI3GChNpte2FApYFXScl+0dIluk=",
    ),
];

#[test]
fn imported_hashes_accept_only_their_password() {
    for (name, text) in HASHES {
        let algorithm = HashAlgorithm::from_name(name).unwrap();
        let hash = PasswordHash::from_base64(algorithm, text).unwrap();
        assert!(hash.verify("test12") && !hash.verify("test13"), "{name}");
    }
}

#[test]
fn hash_of_another_algorithm_is_refused() {
    let hash = PasswordHash::from_base64(HashAlgorithm::Md5, HASHES[0].1);
    assert!(matches!(hash, Err(HashError::Length { .. })));
}

#[test]
fn blank_and_absent_passwords_never_log_in() {
    assert!(!PasswordHash::new("").verify(""));
    assert!(!PasswordHash::default().verify(""));
    assert!(!PasswordHash::default().verify("anything"));
}

#[test]
fn debug_output_hides_the_hash() {
    let shown = format!("{:?}", PasswordHash::new("secret"));
    assert_eq!(shown, "PasswordHash { algorithm: Sha256, .. }");
}

#[test]
fn patterns_are_unanchored_and_may_look_ahead() {
    let permissions = Permissions::new("jobs", r"^(?!amq\.).*", "").unwrap();
    let stored = serde_json::to_string(&permissions).unwrap();
    let permissions: Permissions = serde_json::from_str(&stored).unwrap();
    assert!(permissions.allows(Access::Configure, "my-jobs-1"));
    assert!(permissions.allows(Access::Write, "logs"));
    assert!(!permissions.allows(Access::Write, ""));
    assert!(!permissions.allows(Access::Read, "logs"));
    assert!(!permissions.allows(Access::Read, ""));
}

#[test]
fn runaway_backtracking_is_a_refusal() {
    let pattern = Pattern::new(r"^(a|a|(?=a)a)*\1b$").unwrap();
    assert!(pattern.matches("aaab"));
    assert!(!pattern.matches("a".repeat(255)));
}

#[test]
fn topic_variables_stand_for_exactly_the_names() {
    let topics = TopicPermissions::new("a.c", "/", "^{username}-", "^{vhost}{client_id}$").unwrap();
    assert!(topics.allows(Access::Write, "a.c-1"));
    assert!(!topics.allows(Access::Write, "abc-1"));
    assert!(topics.allows(Access::Read, "/{client_id}"));
}
