//! A definitions file, as RabbitMQ exports it.
//!
//! This checks each entry by itself. Whether its vhost, user or exchange exists is for the broker
//! to say, since that may be stored already.

use std::path::{Path, PathBuf};

use serde_json::Value as Json;
use warren_access::{HashAlgorithm, PasswordHash, Permissions, Tags, TopicPermissions};
use warren_routing::{ExchangeKind, Table, Value};

use crate::entry::{self, Entry};
use crate::file::{self, ConfigError};
use crate::sections::Sections;

/// Every export has this global parameter, and it means something only to the cluster that made it.
const CLUSTER_ID: &str = "internal_cluster_id";

/// The contents of a definitions file, in the order in which to apply them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Definitions {
    /// The vhosts.
    pub vhosts: Vec<Vhost>,
    /// The users.
    pub users: Vec<User>,
    /// Permissions on queues and exchanges.
    pub permissions: Vec<Grant>,
    /// Permissions on routing keys.
    pub topic_permissions: Vec<TopicGrant>,
    /// The limits of each user who has any, by name.
    pub user_limits: Vec<(String, Table)>,
    /// The policies, as parameters of the component `policy`.
    pub policies: Vec<Parameter>,
    /// Operator policies, the limits of vhosts, and any other parameter of a vhost.
    pub parameters: Vec<Parameter>,
    /// The global parameters, by name.
    pub global_parameters: Vec<(String, Value)>,
    /// The exchanges.
    pub exchanges: Vec<Exchange>,
    /// The queues.
    pub queues: Vec<Queue>,
    /// The bindings.
    pub bindings: Vec<Binding>,
}

/// An entry of `vhosts`. What it leaves out is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vhost {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: Option<String>,
    /// Its tags.
    pub tags: Option<Tags>,
    /// The type of a queue that is declared with none.
    pub default_queue_type: Option<String>,
    /// Whether deleting it is refused.
    pub is_protected: Option<bool>,
}

/// An entry of `users`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    /// The login name.
    pub name: String,
    /// The password, which matches nothing if the user has none.
    pub password: PasswordHash,
    /// The tags.
    pub tags: Tags,
}

/// An entry of `permissions`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Grant {
    /// Who gets them.
    pub user: String,
    /// Where they hold.
    pub vhost: String,
    /// The patterns.
    pub permissions: Permissions,
}

/// An entry of `topic_permissions`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicGrant {
    /// Who gets them.
    pub user: String,
    /// The exchange's vhost.
    pub vhost: String,
    /// The exchange on which they hold.
    pub exchange: String,
    /// The patterns.
    pub permissions: TopicPermissions,
}

/// An entry of `parameters` or `policies`. The broker checks its value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parameter {
    /// Its vhost.
    pub vhost: String,
    /// What it configures.
    pub component: String,
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: Value,
    /// The user whose permissions bound the links that it starts.
    pub author: Option<String>,
}

/// An entry of `exchanges`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exchange {
    /// Its vhost.
    pub vhost: String,
    /// Its name.
    pub name: String,
    /// Its type.
    pub kind: ExchangeKind,
    /// Whether it survives a restart.
    pub durable: bool,
    /// Whether it goes with its last binding.
    pub auto_delete: bool,
    /// Whether only other exchanges may publish to it.
    pub internal: bool,
    /// Its arguments.
    pub arguments: Table,
}

/// An entry of `queues`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queue {
    /// Its vhost.
    pub vhost: String,
    /// Its name.
    pub name: String,
    /// Whether it survives a restart.
    pub durable: bool,
    /// Whether it goes with its last consumer.
    pub auto_delete: bool,
    /// Its arguments, with its type as `x-queue-type`.
    pub arguments: Table,
}

/// An entry of `bindings`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Binding {
    /// The vhost of both ends.
    pub vhost: String,
    /// The exchange that messages come from.
    pub source: String,
    /// The queue or exchange that they go to.
    pub destination: String,
    /// Whether the destination is an exchange.
    pub to_exchange: bool,
    /// The binding key.
    pub routing_key: String,
    /// Its arguments.
    pub arguments: Table,
}

impl Definitions {
    /// Reads the file at `path`, or if that is a directory each of its `*.json` files, by name.
    pub fn load(path: &Path) -> Result<Vec<(PathBuf, Self)>, ConfigError> {
        let read = |path: PathBuf| Self::parse(&file::read(&path)?, &path).map(|it| (path, it));
        let paths = file::expand(path, "json")?;
        if paths.is_empty() {
            return Err(ConfigError::new(path, None, "it holds no *.json file"));
        }
        paths.into_iter().map(read).collect()
    }

    /// Reads `text`. Errors say that it came from `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self, ConfigError> {
        Self::from_text(text, None).map_err(|cause| ConfigError::new(path, None, cause))
    }

    /// Reads `text`, and names the first entry that is at fault. With `only_vhost` it reads only what
    /// goes into one, and puts that there.
    pub fn from_text(text: &str, only_vhost: Option<&str>) -> Result<Self, String> {
        let root = Sections::read(file::without_bom(text), only_vhost)?;
        let mut parameters = root.entries("parameters", parameter)?;
        let vhost_limits = root.entries("vhosts", limits)?.into_iter().flatten();
        parameters.extend(vhost_limits.map(|(vhost, limits)| Parameter {
            vhost,
            component: "vhost-limits".to_owned(),
            name: "limits".to_owned(),
            value: limits.into(),
            author: None,
        }));
        let mut global_parameters = root.entries("global_parameters", global_parameter)?;
        global_parameters.retain(|(name, _)| name != CLUSTER_ID);
        Ok(Self {
            parameters,
            global_parameters,
            policies: root.entries("policies", policy)?,
            user_limits: Vec::from_iter(root.entries("users", limits)?.into_iter().flatten()),
            vhosts: root.entries("vhosts", vhost)?,
            users: root.entries("users", user)?,
            permissions: root.entries("permissions", grant)?,
            topic_permissions: root.entries("topic_permissions", topic_grant)?,
            exchanges: root.entries("exchanges", exchange)?,
            queues: root.entries("queues", queue)?,
            bindings: root.entries("bindings", binding)?,
        })
    }
}

/// Reads an entry of `global_parameters`.
pub fn global_parameter(json: &Json) -> Result<(String, Value), String> {
    let entry = Entry::new(json, &["name", "value"])?;
    Ok((own_name(&entry)?, entry.value("value")?))
}

/// Reads an entry of `parameters`.
pub fn parameter(json: &Json) -> Result<Parameter, String> {
    let entry = Entry::new(json, &["vhost", "component", "name", "value"])?;
    Ok(Parameter {
        vhost: entry.name("vhost")?,
        component: entry.name("component")?,
        name: own_name(&entry)?,
        value: entry.value("value")?,
        author: entry.optional_text("author")?.map(str::to_owned),
    })
}

/// Reads an entry of `policies`.
pub fn policy(json: &Json) -> Result<Parameter, String> {
    let fields = [
        "vhost",
        "name",
        "pattern",
        "apply-to",
        "priority",
        "definition",
    ];
    let entry = Entry::new(json, &fields)?;
    let mut value = entry::value(json)?;
    if let (Value::Table(fields), Some(priority)) = (&mut value, entry.number::<i64>("priority")?) {
        fields.insert("priority", priority);
    }
    Ok(Parameter {
        vhost: entry.name("vhost")?,
        component: "policy".to_owned(),
        name: own_name(&entry)?,
        value,
        author: entry.optional_text("author")?.map(str::to_owned),
    })
}

/// The name of something that is being defined.
fn own_name(entry: &Entry) -> Result<String, String> {
    let name = Some(entry.name("name")?).filter(|name| !name.is_empty());
    name.ok_or_else(|| "\"name\" is empty".to_owned())
}

/// The name and the limits of a vhost or user that has any.
fn limits(json: &Json) -> Result<Option<(String, Table)>, String> {
    let entry = Entry::new(json, &["name", "limits"])?;
    let (name, limits) = (own_name(&entry)?, entry.table("limits")?);
    Ok((!limits.is_empty()).then_some((name, limits)))
}

fn tags(entry: &Entry) -> Result<Option<Tags>, String> {
    let tags = match entry.get("tags") {
        None => return Ok(None),
        Some(Json::String(list)) => Some(list.split(',').collect()),
        Some(_) => entry.list("tags")?.iter().map(Json::as_str).collect(),
    };
    let tags = tags.ok_or_else(|| entry::expected("tags", "a list of strings"));
    tags.map(Some)
}

/// Reads an entry of `vhosts`.
pub fn vhost(json: &Json) -> Result<Vhost, String> {
    const PROTECTED: &str = "protected_from_deletion";
    let fields = [
        "name",
        "limits",
        "description",
        "tags",
        "default_queue_type",
        PROTECTED,
    ];
    let entry = Entry::new(json, &fields)?;
    // Releases differ in whether they export these at the top, under `metadata`, or both.
    let nested = json.get("metadata").filter(|it| it.is_object());
    let nested = Entry::new(nested.unwrap_or(json), &fields)?;
    let text = |field| {
        let text = entry.optional_text(field)?.or(nested.optional_text(field)?);
        Ok::<_, String>(text.filter(|&it| it != "undefined").map(str::to_owned))
    };
    Ok(Vhost {
        name: own_name(&entry)?,
        description: text("description")?,
        tags: tags(&entry)?.or(tags(&nested)?),
        default_queue_type: text("default_queue_type")?,
        is_protected: (entry.optional_flag(PROTECTED)?).or(nested.optional_flag(PROTECTED)?),
    })
}

/// Reads an entry of `users`.
pub fn user(json: &Json) -> Result<User, String> {
    let fields = [
        "name",
        "password_hash",
        "password",
        "hashing_algorithm",
        "tags",
        "limits",
    ];
    let entry = Entry::new(json, &fields)?;

    let algorithm = match entry.optional_text("hashing_algorithm")? {
        Some(name) => HashAlgorithm::from_name(name)
            .ok_or_else(|| format!("unknown hashing_algorithm {name:?}"))?,
        None => HashAlgorithm::default(),
    };
    let hash = entry.optional_text("password_hash")?;
    let password = match (hash, entry.optional_text("password")?) {
        (Some(_), Some(_)) => return Err("give password or password_hash, not both".to_owned()),
        (Some(hash), None) => {
            PasswordHash::from_base64(algorithm, hash).map_err(|cause| cause.to_string())?
        }
        (None, password) => password.map(PasswordHash::new).unwrap_or_default(),
    };
    Ok(User {
        name: own_name(&entry)?,
        password,
        tags: tags(&entry)?.unwrap_or_default(),
    })
}

/// Reads an entry of `permissions`.
pub fn grant(json: &Json) -> Result<Grant, String> {
    let entry = Entry::new(json, &["user", "vhost", "configure", "write", "read"])?;
    let (write, read) = (entry.text("write")?, entry.text("read")?);
    Ok(Grant {
        user: entry.name("user")?,
        vhost: entry.name("vhost")?,
        permissions: Permissions::new(entry.text("configure")?, write, read)
            .map_err(|cause| cause.to_string())?,
    })
}

/// Reads an entry of `topic_permissions`.
pub fn topic_grant(json: &Json) -> Result<TopicGrant, String> {
    let entry = Entry::new(json, &["user", "vhost", "exchange", "write", "read"])?;
    let (user, vhost) = (entry.name("user")?, entry.name("vhost")?);
    let (write, read) = (entry.text("write")?, entry.text("read")?);
    Ok(TopicGrant {
        permissions: TopicPermissions::new(&user, &vhost, write, read)
            .map_err(|cause| cause.to_string())?,
        exchange: entry.name("exchange")?,
        user,
        vhost,
    })
}

/// Reads an entry of `exchanges`.
pub fn exchange(json: &Json) -> Result<Exchange, String> {
    let fields = [
        "vhost",
        "name",
        "type",
        "durable",
        "auto_delete",
        "internal",
        "arguments",
    ];
    let entry = Entry::new(json, &fields)?;
    let kind = entry.text("type")?;
    Ok(Exchange {
        vhost: entry.name("vhost")?,
        name: entry.name("name")?,
        kind: ExchangeKind::from_name(kind)
            .ok_or_else(|| format!("unknown exchange type {kind:?}"))?,
        durable: entry.flag("durable", true)?,
        auto_delete: entry.flag("auto_delete", false)?,
        internal: entry.flag("internal", false)?,
        arguments: entry.table("arguments")?,
    })
}

/// Reads an entry of `queues`.
pub fn queue(json: &Json) -> Result<Queue, String> {
    let fields = [
        "vhost",
        "name",
        "type",
        "durable",
        "auto_delete",
        "arguments",
    ];
    let entry = Entry::new(json, &fields)?;
    let mut arguments = entry.table("arguments")?;
    if let Some(kind) = entry.optional_text("type")?
        && arguments.get("x-queue-type").is_none()
    {
        arguments.insert("x-queue-type", kind);
    }
    Ok(Queue {
        vhost: entry.name("vhost")?,
        name: own_name(&entry)?,
        durable: entry.flag("durable", true)?,
        auto_delete: entry.flag("auto_delete", false)?,
        arguments,
    })
}

fn binding(json: &Json) -> Result<Binding, String> {
    let fields = [
        "vhost",
        "source",
        "destination",
        "destination_type",
        "routing_key",
        "arguments",
    ];
    let entry = Entry::new(json, &fields)?;
    Ok(Binding {
        vhost: entry.name("vhost")?,
        source: entry.name("source")?,
        destination: entry.name("destination")?,
        to_exchange: match entry.text("destination_type")? {
            "queue" => false,
            "exchange" => true,
            _ => return Err(entry::expected("destination_type", "queue or exchange")),
        },
        routing_key: entry::short(entry.optional_text("routing_key")?.unwrap_or_default())?,
        arguments: entry.table("arguments")?,
    })
}
