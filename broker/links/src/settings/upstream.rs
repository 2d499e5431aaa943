//! The `federation-upstream` and `federation-upstream-set` parameters.

use warren_core::invalid;
use warren_routing::{Table, Value};

use super::fields::{DURATION_MS_MAX, Fields, required};
use super::{Address, Pace, Result};

/// The set that every vhost has.
pub const ALL_UPSTREAMS: &str = "all";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Upstream {
    pub addresses: Vec<Address>,
    pub pace: Pace,
    pub trusts_user_id: bool,
    /// The names there, where they differ from those here.
    pub exchange: Option<String>,
    pub queue: Option<String>,
    pub consumer_tag: Option<String>,
    pub hops_max: i16,
    pub buffer_arguments: Table,
    pub keeps_buffer: bool,
    pub binds_without_waiting: bool,
    pub binds_on_own_channel: bool,
}

impl Upstream {
    /// Reads an upstream, with the keys that a set gives for it.
    pub fn parse(value: &Value, overrides: &Table) -> Result<Self> {
        let mut fields = Fields::of(value)?;
        fields.overlay(overrides);
        let mut upstream = Self::take_all(fields)?;
        upstream.addresses = required("uri", upstream.addresses)?;
        Ok(upstream)
    }

    fn take_all(mut fields: Fields) -> Result<Self> {
        let cleanup_modes = [("default", false), ("never", true)];
        let channel_modes = [("multiple", true), ("single", false)];
        let upstream = Self {
            addresses: fields.addresses("uri")?,
            pace: Pace::take(&mut fields, "prefetch-count")?,
            trusts_user_id: fields.flag("trust-user-id")?,
            exchange: fields.filled_name("exchange")?,
            queue: fields.filled_name("queue")?,
            consumer_tag: fields.filled_name("consumer-tag")?,
            hops_max: (fields.integer("max-hops", 0..=i16::MAX.into())?).map_or(1, |it| it as i16),
            buffer_arguments: buffer_arguments(&mut fields)?,
            keeps_buffer: fields.choice("resource-cleanup-mode", &cleanup_modes)? == Some(true),
            binds_without_waiting: fields.flag("bind-nowait")?,
            binds_on_own_channel: fields.choice("channel-use-mode", &channel_modes)? != Some(false),
        };
        fields.finish().map(|()| upstream)
    }
}

fn buffer_arguments(fields: &mut Fields) -> Result<Table> {
    let types = [("classic", "classic"), ("quorum", "quorum")];
    let queue_type = fields.choice("queue-type", &types)?.unwrap_or("classic");
    let mut arguments = Table::from_iter([("x-queue-type", queue_type)]);
    for (key, min_ms) in [("expires", 1), ("message-ttl", 0)] {
        if let Some(duration_ms) = fields.integer(key, min_ms..=DURATION_MS_MAX)? {
            arguments.insert(format!("x-{key}"), duration_ms);
        }
    }
    Ok(arguments)
}

/// One entry of a set.
pub struct SetMember {
    pub upstream: String,
    pub overrides: Table,
    /// The URIs among the overrides.
    pub addresses: Vec<Address>,
}

impl SetMember {
    pub fn parse_all(value: &Value) -> Result<Vec<Self>> {
        let members = value.as_array();
        let members = members.ok_or_else(|| invalid("the value should be a list of objects"))?;
        members.iter().map(Self::parse).collect()
    }

    fn parse(value: &Value) -> Result<Self> {
        let mut fields = Fields::of(value)?;
        let upstream = fields.name("upstream")?;
        Ok(Self {
            upstream: upstream.ok_or_else(|| invalid("Key \"upstream\" not found"))?,
            overrides: fields.rest().clone(),
            addresses: Upstream::take_all(fields)?.addresses,
        })
    }
}
