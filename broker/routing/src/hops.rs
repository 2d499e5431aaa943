//! How far a message may travel between federated exchanges.

use crate::bindings::RoutingError;
use crate::table::{Table, Value};
use crate::table_ref::{TableRef, ValueRef};

/// The header in which each federation link notes where it got a message, latest first.
pub const RECEIVED_FROM: &str = "x-received-from";

/// What an `x-federation-upstream` exchange lets through to its link.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HopLimit {
    /// How many links a message may cross.
    pub hops_max: i64,
    /// The cluster that the link leads to.
    pub cluster: Vec<u8>,
    /// The vhost there.
    pub vhost: Vec<u8>,
}

impl HopLimit {
    const HOPS: &str = "x-max-hops";
    const CLUSTER: &str = "x-downstream-name";
    const VHOST: &str = "x-downstream-vhost";

    pub(crate) fn from_arguments(arguments: &Table) -> Result<Self, RoutingError> {
        let name = |key| arguments.get(key).and_then(Value::as_bytes);
        let hops_max = arguments.get(Self::HOPS).and_then(Value::as_int);
        Ok(Self {
            hops_max: hops_max.ok_or(RoutingError::HopLimit)?,
            cluster: name(Self::CLUSTER).unwrap_or_default().into(),
            vhost: name(Self::VHOST).unwrap_or_default().into(),
        })
    }

    /// The arguments of an exchange with this limit.
    pub fn to_arguments(&self) -> Table {
        Table::from_iter([
            (Self::HOPS, Value::I64(self.hops_max)),
            (Self::CLUSTER, self.cluster[..].into()),
            (Self::VHOST, self.vhost[..].into()),
        ])
    }

    /// Whether the message has a hop left, and has not been where the link leads.
    pub(crate) fn admits(&self, headers: TableRef<'_>) -> bool {
        let hops = headers.get(RECEIVED_FROM).and_then(ValueRef::as_array);
        (1..).zip(hops.into_iter().flatten()).all(|(count, hop)| {
            let field = |name| hop.as_table()?.get(name)?.as_bytes();
            count < self.hops_max
                && (field("cluster-name"), field("vhost"))
                    != (Some(&self.cluster[..]), Some(&self.vhost[..]))
        })
    }
}
