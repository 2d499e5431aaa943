//! The listings whose columns the user picks.

use serde_json::Value as Json;

use super::print_listing;
use crate::error::{Failure, Outcome};
use crate::output::{Column, Style};
use crate::session::Session;

const ARGUMENTS: Column = Column::new("arguments").style(Style::FieldTable);
/// There are no Erlang processes, so what stands for one is the name, which `close_connection` takes.
const PID: Column = Column::new("pid").from("name");
const ALONE_IN_A_LIST: Style = Style::Derived(|it| Json::Array(vec![it.clone()]));

/// The columns of one kind of object.
struct Catalog {
    /// Those that are shown unless the user picks others.
    usual: &'static [&'static str],
    /// Those that are fields of the API as they stand, separated by spaces.
    plain: &'static str,
    special: &'static [Column],
}

const QUEUES: Catalog = Catalog {
    usual: &["name", "messages"],
    plain: "name type durable auto_delete exclusive state policy operator_policy consumers \
            exclusive_consumer_tag memory messages messages_ready messages_unacknowledged \
            messages_ram messages_ready_ram messages_paged_out messages_parked \
            messages_dead_lettered messages_dropped message_bytes message_bytes_ready \
            message_bytes_unacknowledged oldest_message_age_ms consumer_capacity \
            consumer_utilisation head_message_timestamp messages_persistent \
            message_bytes_persistent message_bytes_ram messages_unacknowledged_ram",
    special: &[
        ARGUMENTS,
        PID,
        Column::new("effective_policy_definition").style(Style::FieldTable),
        Column::new("owner_pid").from("owner_pid_details.name"),
        Column::new("leader").from("node"),
        Column::new("members").from("node").style(ALONE_IN_A_LIST),
        Column::new("online").from("node").style(ALONE_IN_A_LIST),
        Column::new("exclusive_consumer_pid").from("exclusive_consumer_channel"),
        Column::new("alpha").from("paging.alpha"),
        Column::new("beta").from("paging.beta"),
        Column::new("gamma").from("paging.gamma"),
        Column::new("delta").from("paging.delta"),
    ],
};

const EXCHANGES: Catalog = Catalog {
    usual: &["name", "type"],
    plain: "name type durable auto_delete internal policy",
    special: &[ARGUMENTS],
};

const BINDINGS: Catalog = Catalog {
    usual: &[
        "source_name",
        "source_kind",
        "destination_name",
        "destination_kind",
        "routing_key",
        "arguments",
    ],
    plain: "routing_key",
    special: &[
        ARGUMENTS,
        Column::new("source_name").from("source"),
        Column::new("source_kind")
            .from("source")
            .style(Style::Derived(|_| "exchange".into())),
        Column::new("destination_name").from("destination"),
        Column::new("destination_kind").from("destination_type"),
    ],
};

const CONNECTIONS: Catalog = Catalog {
    usual: &["user", "peer_host", "peer_port", "state"],
    plain: "name user vhost state host port peer_host peer_port ssl auth_mechanism channels \
            channel_max frame_max timeout connected_at recv_oct send_oct",
    special: &[
        PID,
        Column::new("protocol").style(Style::Derived(protocol_version)),
        Column::new("client_properties").style(Style::FieldTable),
    ],
};

const CHANNELS: Catalog = Catalog {
    usual: &["pid", "user", "consumer_count", "messages_unacknowledged"],
    plain: "name number user vhost transactional confirm consumer_count prefetch_count \
            global_prefetch_count messages_unacknowledged messages_unconfirmed \
            messages_uncommitted acks_uncommitted",
    special: &[
        PID,
        Column::new("connection").from("connection_details.name"),
    ],
};

const CONSUMERS: Catalog = Catalog {
    usual: &[
        "queue_name",
        "channel_pid",
        "consumer_tag",
        "ack_required",
        "prefetch_count",
        "active",
        "arguments",
    ],
    plain: "consumer_tag ack_required prefetch_count active activity_status",
    special: &[
        ARGUMENTS,
        Column::new("queue_name").from("queue.name"),
        Column::new("channel_pid").from("channel_details.name"),
    ],
};

const VHOSTS: Catalog = Catalog {
    usual: &["name"],
    plain: "name description tags default_queue_type tracing protected_from_deletion",
    special: &[
        Column::new("metadata").style(Style::FieldTable),
        Column::new("cluster_state").style(Style::FieldTable),
    ],
};

#[derive(clap::Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Verb {
    /// List the queues of a vhost
    #[command(name = "list_queues", after_help = QUEUES.help())]
    Queues {
        #[command(flatten)]
        picked: Picked,
        /// Only queues on running nodes, which on one node is all
        #[arg(long)]
        online: bool,
        /// Only queues on this node, which on one node is all
        #[arg(long)]
        local: bool,
        /// Only queues on nodes that are down, which on one node is none
        #[arg(long)]
        offline: bool,
    },
    /// List the exchanges of a vhost
    #[command(name = "list_exchanges", after_help = EXCHANGES.help())]
    Exchanges(Picked),
    /// List the bindings of a vhost
    #[command(name = "list_bindings", after_help = BINDINGS.help())]
    Bindings(Picked),
    /// List the consumers of a vhost
    #[command(name = "list_consumers", after_help = CONSUMERS.help())]
    Consumers(Picked),
    /// List connections
    #[command(name = "list_connections", after_help = CONNECTIONS.help())]
    Connections(Picked),
    /// List channels
    #[command(name = "list_channels", after_help = CHANNELS.help())]
    Channels(Picked),
    /// List vhosts
    #[command(name = "list_vhosts", after_help = VHOSTS.help())]
    Vhosts(Picked),
}

#[derive(clap::Args)]
pub(crate) struct Picked {
    /// The columns to show, separated by spaces or commas
    #[arg(value_name = "COLUMN", value_delimiter = ',')]
    columns: Vec<String>,
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let in_vhost = |kind, word: &str, gap: &str| {
            let vhost = session.vhost();
            (
                format!("{kind} {word} vhost {vhost}{gap}"),
                vec![kind, vhost],
            )
        };
        let everywhere = |kind| match session.given_vhost() {
            Some(vhost) => (
                format!("{kind} in vhost {vhost} "),
                vec!["vhosts", vhost, kind],
            ),
            None => (format!("{kind} "), vec![kind]),
        };
        let is_empty = matches!(
            self,
            Self::Queues {
                offline: true,
                online: false,
                local: false,
                ..
            }
        );
        let (catalog, picked, (title, path)) = match self {
            Self::Queues { picked, .. } => (QUEUES, picked, in_vhost("queues", "for", " ")),
            Self::Exchanges(picked) => (EXCHANGES, picked, in_vhost("exchanges", "for", " ")),
            Self::Bindings(picked) => (BINDINGS, picked, in_vhost("bindings", "for", "")),
            Self::Consumers(picked) => (CONSUMERS, picked, in_vhost("consumers", "in", " ")),
            Self::Connections(picked) => (CONNECTIONS, picked, everywhere("connections")),
            Self::Channels(picked) => (CHANNELS, picked, everywhere("channels")),
            Self::Vhosts(picked) => (VHOSTS, picked, ("vhosts ".to_owned(), vec!["vhosts"])),
        };
        let columns = catalog.pick(&picked.columns)?;
        if path[0] == "queues" {
            // Scripts count on this line when they skip the ones above the rows.
            let seconds = session.client.timeout.as_secs();
            session
                .output
                .inform(format_args!("Timeout: {seconds}.0 seconds ..."));
        }
        session.output.inform(format_args!("Listing {title}..."));
        if is_empty {
            // This fails as a listing would if the broker or the vhost is not there.
            session.get(&["vhost-limits", session.vhost()])?;
            return session.output.table(&columns, &[]);
        }
        print_listing(session, &path, &columns)
    }
}

impl Catalog {
    fn columns(&self) -> impl Iterator<Item = Column> {
        let plain = self.plain.split_whitespace().map(Column::new);
        plain.chain(self.special.iter().copied())
    }

    fn help(&self) -> String {
        let mut names = Vec::from_iter(self.columns().map(|column| column.name));
        names.sort_unstable();
        format!("The columns are {}.", names.join(", "))
    }

    fn pick(&self, picked: &[String]) -> Outcome<Vec<Column>> {
        let mut names = Vec::from_iter(picked.iter().map(|name| name.trim()));
        names.retain(|name| !name.is_empty());
        if names.is_empty() {
            names = self.usual.to_vec();
        }
        let find = |name| {
            self.columns()
                .find(|column| column.name == name)
                .ok_or_else(|| {
                    Failure::Usage(format!(
                        "Info key(s) {name} are not supported. {}",
                        self.help()
                    ))
                })
        };
        names.into_iter().map(find).collect()
    }
}

/// rabbitmqctl shows `AMQP 0-9-1` as `{0,9,1}`.
fn protocol_version(protocol: &Json) -> Json {
    match protocol.as_str().and_then(|it| it.strip_prefix("AMQP ")) {
        Some(version) => format!("{{{}}}", version.replace('-', ",")).into(),
        None => protocol.clone(),
    }
}
