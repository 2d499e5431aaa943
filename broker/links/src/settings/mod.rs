//! Reading the values of link parameters. Every key is honoured or refused by name.
//!
//! A URI may hold a password and may turn up under any key, so no refusal quotes a value.

mod address;
mod fields;
mod shovel;
mod upstream;

use std::time::Duration;

use warren_core::{Broker, BrokerError, LinkComponent, LinkParameter, invalid};
use warren_routing::{Table, Value};

pub use address::Address;
pub use shovel::{DeleteAfter, Shovel, Terminal};
pub use upstream::{ALL_UPSTREAMS, SetMember, Upstream};

use crate::relay::AckMode;
use fields::Fields;

type Result<T> = std::result::Result<T, BrokerError>;

const PREFETCH: u16 = 1000;
const RECONNECT_DELAY: Duration = Duration::from_secs(1);
const URI_KEYS: [&str; 3] = ["src-uri", "dest-uri", "uri"];

/// What shovels and upstreams have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    pub prefetch: u16,
    pub ack_mode: AckMode,
    pub reconnect_delay: Duration,
}

impl Pace {
    fn take(fields: &mut Fields, prefetch_key: &'static str) -> Result<Self> {
        let modes = [
            ("on-confirm", AckMode::OnConfirm),
            ("on-publish", AckMode::OnPublish),
            ("no-ack", AckMode::NoAck),
        ];
        let prefetch = fields.integer(prefetch_key, 0..=u16::MAX.into())?;
        Ok(Self {
            prefetch: prefetch.map_or(PREFETCH, |count| count as u16),
            ack_mode: fields.choice("ack-mode", &modes)?.unwrap_or_default(),
            reconnect_delay: (fields.seconds("reconnect-delay")?).unwrap_or(RECONNECT_DELAY),
        })
    }
}

/// The brokers that a parameter names.
fn addresses(parameter: &LinkParameter) -> Result<Vec<Address>> {
    Ok(match parameter.id.component {
        LinkComponent::Shovel => {
            let shovel = Shovel::parse(&parameter.value)?;
            [shovel.sources, shovel.destinations].concat()
        }
        LinkComponent::Upstream => Upstream::parse(&parameter.value, &Table::new())?.addresses,
        LinkComponent::UpstreamSet if parameter.id.name == ALL_UPSTREAMS => {
            return Err(invalid("the set named all always holds every upstream"));
        }
        LinkComponent::UpstreamSet => {
            let members = SetMember::parse_all(&parameter.value)?;
            members.into_iter().flat_map(|it| it.addresses).collect()
        }
    })
}

/// Checks a parameter's keys and their values.
pub fn check(parameter: &LinkParameter) -> Result<()> {
    addresses(parameter).map(drop)
}

/// Checks that `author` may enter the vhosts that a parameter's local URIs name. A link is checked
/// again whenever it connects, so this only tells the author sooner.
pub fn check_reach(broker: &Broker, parameter: &LinkParameter, author: &str) -> Result<()> {
    for address in addresses(parameter)?.iter().filter(|it| it.is_local()) {
        broker.admit_link(author, &address.uri.vhost)?;
        if let Some(login) = address.log_in(broker, Some(author))? {
            broker.admit_link_login(&login, &address.uri.vhost)?;
        }
    }
    Ok(())
}

/// The value of a link parameter, with no credentials in its URIs.
pub fn without_passwords(value: &Value) -> Value {
    fn hide(value: &Value, is_uri: bool) -> Value {
        match value {
            Value::Array(items) => Vec::from_iter(items.iter().map(|it| hide(it, is_uri))).into(),
            Value::Table(fields) => {
                Value::Table(Table::from_iter(fields.iter().map(|(key, it)| {
                    let is_uri = URI_KEYS.iter().any(|name| name.as_bytes() == key);
                    (key, hide(it, is_uri))
                })))
            }
            _ if is_uri => (value.as_str().and_then(|text| Address::parse(text).ok()))
                .map_or(Value::Void, |address| address.to_string().into()),
            _ => value.clone(),
        }
    }
    hide(value, false)
}
