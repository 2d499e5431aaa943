//! The lists that a definitions file consists of.
//!
//! Entries are parsed one at a time, because a tree of the whole file takes many times its size.

use std::collections::BTreeMap;

use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::entry::{self, Entry};

const SECTIONS: &[&str] = &[
    "users",
    "vhosts",
    "permissions",
    "topic_permissions",
    "exchanges",
    "queues",
    "bindings",
    "policies",
    "parameters",
    "global_parameters",
];

/// The sections that are about more than the inside of one vhost.
const NODE_SECTIONS: &[&str] = &[
    "users",
    "vhosts",
    "permissions",
    "topic_permissions",
    "global_parameters",
];

pub(crate) struct Sections<'a> {
    lists: BTreeMap<String, &'a RawValue>,
    vhost: Option<&'a str>,
}

impl<'a> Sections<'a> {
    /// With a `vhost` it keeps only what goes into one, and puts that there.
    pub fn read(text: &'a str, vhost: Option<&'a str>) -> Result<Self, String> {
        let expected = "expected definitions, such as \"users\" or \"queues\"";
        let mut lists: BTreeMap<String, &RawValue> =
            serde_json::from_str(text).map_err(|cause| match cause.is_data() {
                true => expected.to_owned(),
                false => format!("invalid JSON: {cause}"),
            })?;
        lists.retain(|name, _| vhost.is_none() || !NODE_SECTIONS.contains(&&name[..]));
        Entry::new(&lists.keys().map(|name| (name, ())).collect(), SECTIONS)?;
        lists.retain(|name, list| SECTIONS.contains(&&name[..]) && list.get() != "null");
        match lists.is_empty() {
            true => Err(expected.to_owned()),
            false => Ok(Self { lists, vhost }),
        }
    }

    /// Reads each entry of a list, and names the first that is at fault.
    pub fn entries<T>(
        &self,
        name: &str,
        read: fn(&Json) -> Result<T, String>,
    ) -> Result<Vec<T>, String> {
        let list = self.lists.get(name).map_or("[]", |list| list.get());
        let list: Vec<&RawValue> =
            serde_json::from_str(list).map_err(|_| entry::expected(name, "a list"))?;
        let read_one = |(index, text): (usize, &RawValue)| {
            let mut json: Json = serde_json::from_str(text.get())
                .map_err(|cause| format!("{name}[{index}]: invalid JSON: {cause}"))?;
            if let (Some(vhost), Some(fields)) = (self.vhost, json.as_object_mut()) {
                fields.insert("vhost".to_owned(), vhost.into());
            }
            read(&json).map_err(|cause| {
                let label = ["name", "user", "source"]
                    .into_iter()
                    .find_map(|field| json.get(field)?.as_str());
                let label = label.map(|label| format!(" {label:?}")).unwrap_or_default();
                format!("{name}[{index}]{label}: {cause}")
            })
        };
        list.into_iter().enumerate().map(read_one).collect()
    }
}
