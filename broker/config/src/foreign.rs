//! RabbitMQ's keys that set nothing here, and what becomes of each.
//!
//! In these tables a final `*` stands for any name, and the first match counts.

/// Keys that tune Erlang or RabbitMQ's own machinery. No client or stored message can tell that
/// they are not followed.
#[rustfmt::skip]
const INERT: &[&str] = &[
    // The runtime.
    "background_gc_enabled", "background_gc_target_interval", "credentials_obfuscation.*",
    "default_worker_pool_size", "delegate_count", "distribution.*", "erlang.*", "hipe_compile",
    "memory_monitor_interval", "net_ticktime", "socket_writer.gc_threshold", "sysmon_handler.*",
    "vm_memory_calculation_strategy", "channel_operation_timeout",
    // Its sockets.
    "initial_frame_max", "num_acceptors.ssl", "num_acceptors.tcp", "ranch_connection_max",
    "tcp_listen_options.buffer", "tcp_listen_options.delay_send",
    "tcp_listen_options.exit_on_close", "tcp_listen_options.high_msgq_watermark",
    "tcp_listen_options.high_watermark", "tcp_listen_options.linger.on",
    "tcp_listen_options.linger.timeout", "tcp_listen_options.low_msgq_watermark",
    "tcp_listen_options.low_watermark", "tcp_listen_options.send_timeout",
    "tcp_listen_options.send_timeout_close",
    // Its TLS library.
    "ssl_allow_poodle_attack", "ssl_options.bypass_pem_cache", "ssl_options.client_renegotiation",
    "ssl_options.depth", "ssl_options.dhfile", "ssl_options.honor_ecc_order",
    "ssl_options.log_alert", "ssl_options.log_level", "ssl_options.reuse_sessions",
    "ssl_options.secure_renegotiate",
    "management.ssl.client_renegotiation", "management.ssl.depth", "management.ssl.honor_ecc_order",
    "management.ssl.reuse_sessions", "management.ssl.secure_renegotiate",
    // RabbitMQ's stores.
    "classic_queue.default_version", "definitions.hashing.algorithm",
    "definitions.skip_if_unchanged", "lazy_queue_explicit_gc_run_operation_threshold",
    "message_store_shutdown_timeout", "metadata_store.*", "mnesia_table_loading_retry_limit",
    "mnesia_table_loading_retry_timeout", "queue_explicit_gc_run_operation_threshold",
    "queue_index_embed_msgs_below", "quorum_queue.commands_soft_limit",
    "quorum_queue.compress_mem_tables", "quorum_queue.compute_checksums",
    "quorum_queue.max_append_entries_rpc_batch_size", "quorum_queue.segment_*",
    "quorum_queue.snapshot_chunk_size", "quorum_queue.wal_*", "raft.*", "vhost_restart_strategy",
    // Choices among nodes, which one node does not have.
    "cluster_formation.node_type", "cluster_formation.target_cluster_size_hint",
    "cluster_keepalive_interval", "cluster_partition_handling", "cluster_partition_handling.*",
    "mirroring_sync_batch_size", "mirroring_sync_max_throughput", "queue_leader_locator",
    "queue_master_locator", "quorum_queue.continuous_membership_reconciliation.*",
    "quorum_queue.initial_cluster_size", "consumer_disconnected_timeout",
    // Its statistics collector and web server.
    "collect_statistics", "collect_statistics_interval", "management.db_cache_multiplier",
    "management.delegate_count", "management.disable_stats", "management.enable_queue_totals",
    "management.sample_retention_policies.*", "management.tcp.compress",
    "management.tcp.idle_timeout", "management.tcp.inactivity_timeout",
    "management.tcp.max_keepalive", "management.tcp.request_timeout",
    "management.ssl.compress", "management.ssl.idle_timeout", "management.ssl.inactivity_timeout",
    "management.ssl.max_keepalive", "management.ssl.request_timeout",
    "management.ssl.shutdown_timeout",
    "management.tcp.shutdown_timeout", "management_agent.disable_metrics_collector",
    "prometheus.tcp.compress", "prometheus.tcp.idle_timeout", "prometheus.tcp.inactivity_timeout",
    "prometheus.tcp.max_keepalive", "prometheus.tcp.request_timeout",
    "prometheus.tcp.shutdown_timeout",
    // Its logger, and the subjects that only it has.
    "log.console.color_esc_seqs.*", "log.console.use_colors", "log.error_logger_format_depth",
    "log.exchange.level", "log.federation.level", "log.journald.level", "log.mirroring.level",
    "log.ra.level", "log.summarize_process_state", "log.syslog.level", "log.upgrade.level",
];

/// Keys that may have one value, which says what Warren does anyway.
const FIXED: &[(&str, &str)] = &[
    ("anonymous_login_pass", "none"),
    ("anonymous_login_user", "none"),
    ("definitions.import_backend", "local_filesystem"),
    ("deprecated_features.permit.*", "true"),
    ("log.console.formatter.single_line", "on"),
    ("log.exchange", "false"),
    ("log.file.formatter.single_line", "on"),
    ("log.file.rotation.compress", "false"),
    ("log.journald", "false"),
    ("log.syslog", "false"),
    ("management.disable_basic_auth", "false"),
    ("management.listener.ssl", "false"),
    ("management.oauth_enabled", "false"),
    ("mqtt.listeners.tcp", "none"),
    ("password_hashing_module", "rabbit_password_hashing_sha256"),
    ("prevent_startup_if_node_was_reset", "false"),
    ("queue_types.classic.enabled", "true"),
    ("queue_types.quorum.enabled", "true"),
    ("queue_types.stream.enabled", "false"),
    ("reverse_dns_lookups", "false"),
    ("ssl_options", "none"),
    ("ssl_options.crl_check", "false"),
    ("stomp.listeners.tcp", "none"),
    ("stream.listeners.tcp", "none"),
    ("tcp_listen_options", "none"),
];

/// Features that Warren lacks. To start without one would leave the operator believing in it.
#[rustfmt::skip]
const REFUSED: &[(&str, &[&str])] = &[
    ("AMQP 1.0", &["amqp1_0.*", "amqp10_client.*", "session_max_per_connection", "link_max_per_session"]),
    ("streams", &["stream.*"]),
    ("MQTT", &["mqtt.*", "web_mqtt.*"]),
    ("STOMP", &["stomp.*", "web_stomp.*"]),
    ("clustering", &["cluster_formation.*", "aws.*", "quorum_queue.member_placement_tag"]),
    ("node-wide settings for shovels and federation", &["shovel.*", "federation.*", "amqp_client.*"]),
    ("LDAP", &["auth_ldap.*"]),
    ("OAuth", &["auth_oauth2.*", "management.oauth_*"]),
    ("other authentication backends", &["auth_http.*", "auth_cache.*", "http_dispatch.auth_backends.*"]),
    ("rules for passwords", &["credential_validator.*"]),
    ("the certificate trust store", &["trust_store.*"]),
    ("certificate revocation lists", &["ssl_options.crl_sources.*"]),
    ("private keys with a passphrase", &["ssl_options.password", "management.ssl.password"]),
    ("keys and certificates in the file itself", &["ssl_options.cert", "ssl_options.key.*", "ssl_options.dh", "ssl_options.psk_identity"]),
    ("definitions from a URL", &["definitions.https.*", "definitions.tls.*"]),
    ("defaults for new vhosts", &["default_limits.*", "default_policies.*", "default_users.*"]),
    ("this limit", &[
        "cluster_exchange_limit", "cluster_queue_limit", "management.http.max_body_size",
        "runtime_parameters.limits.*", "vhost_max",
    ]),
    ("relaxed checks on redeclaration", &["quorum_queue.property_equivalence.*"]),
    ("interceptors", &["message_interceptors.*", "channel_interceptor.*"]),
    ("tracing", &["tracing.*"]),
    ("the event exchange", &["event_exchange.*"]),
    ("the local random exchange", &["exchange_types.local_random.*"]),
    ("tags on nodes and clusters", &["cluster_tags.*", "node_tags.*"]),
    ("another product name or banner", &["product.name", "product.version", "motd_file"]),
    ("this socket option", &["tcp_listen_options.dontroute", "tcp_listen_options.fd", "tcp_listen_options.port", "tcp_listen_options.priority", "tcp_listen_options.tos"]),
    ("logging to syslog, journald or an exchange", &["log.syslog.*", "log.journald.*", "log.exchange.*"]),
    ("custom log formats", &["log.console.formatter.*", "log.file.formatter.*"]),
    ("a log file for each category", &[
        "log.channel.file", "log.channel.rotation.*", "log.connection.file",
        "log.connection.rotation.*", "log.default.rotation.*", "log.federation.*",
        "log.mirroring.*", "log.queue.file", "log.queue.rotation.*", "log.ra.*", "log.upgrade.*",
        "log.user.*",
    ]),
    ("an HTTP access log", &["management.http_log_dir", "http_dispatch.access_log_dir"]),
    ("requests from other sites", &["management.cors.*"]),
    ("custom HTTP headers", &["management.csp.*", "management.hsts.*", "management.headers.*"]),
    ("other HTTP paths", &["management.path_prefix", "prometheus.path"]),
    ("this option of the management plugin", &[
        "management.credential_encryption_secret", "management.definitions.*", "management.http.*",
        "management.listener.server.*", "management.listener.ssl_opts.*",
        "management.credentials_encryption_secret", "management.require_definition_json_extension",
        "management.login_session_timeout", "management.require_auth_for_api_reference",
        "management.restrictions.*", "management.ssl.*",
        "management_agent.filter_aggregated_queue_metrics_pattern",
    ]),
    ("this option of the Prometheus plugin", &[
        "prometheus.authentication.*", "prometheus.filter_aggregated_queue_metrics_pattern",
        "prometheus.ssl.*", "prometheus.tcp.listener",
    ]),
];

/// What becomes of one of these keys.
pub(crate) enum Foreign {
    Inert,
    Fixed(&'static str),
    Refused(&'static str),
}

/// Looks up a key in lower case.
pub(crate) fn classify(key: &str) -> Option<Foreign> {
    let is_among = |names: &[&str]| names.iter().any(|name| matches(name, key));
    if is_among(INERT) {
        return Some(Foreign::Inert);
    }
    if let Some((_, value)) = FIXED.iter().find(|(name, _)| matches(name, key)) {
        return Some(Foreign::Fixed(value));
    }
    let (feature, _) = REFUSED.iter().find(|(_, names)| is_among(names))?;
    Some(Foreign::Refused(feature))
}

/// The keys that a file may hold, for suggesting one.
pub(crate) fn accepted_names() -> impl Iterator<Item = &'static str> {
    let fixed = FIXED.iter().map(|(name, _)| name);
    INERT.iter().chain(fixed).copied()
}

/// Whether `key` is `name`, or one of the keys that its final `*` stands for.
pub(crate) fn matches(name: &str, key: &str) -> bool {
    match name.strip_suffix('*') {
        Some(prefix) => key.len() > prefix.len() && key.starts_with(prefix),
        None => key == name,
    }
}
