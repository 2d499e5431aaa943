//! Policies, operator policies, and the parameters of vhosts and of the whole broker.

use serde_json::json;

use super::{parse_json, print_listing};
use crate::error::{Failure, Missing, Outcome};
use crate::output::{Column, Style};
use crate::session::Session;

const POLICY_COLUMNS: &[Column] = &[
    Column::new("vhost"),
    Column::new("name"),
    Column::new("pattern"),
    Column::new("apply-to"),
    Column::new("definition").style(Style::Document),
    Column::new("priority"),
];
const VALUE: Column = Column::new("value").style(Style::Document);

#[derive(clap::Subcommand)]
#[command(rename_all = "snake_case")]
pub(crate) enum Verb {
    /// Add or replace a policy
    SetPolicy(Policy),
    /// Remove a policy
    ClearPolicy { name: String },
    /// List the policies of a vhost
    ListPolicies,
    /// Add or replace an operator policy, which caps what policies and arguments may set
    SetOperatorPolicy(Policy),
    /// Remove an operator policy
    ClearOperatorPolicy { name: String },
    /// List the operator policies of a vhost
    ListOperatorPolicies,
    /// Set a parameter of a vhost
    SetParameter {
        component: String,
        name: String,
        /// In JSON
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Remove a parameter of a vhost
    ClearParameter { component: String, name: String },
    /// List the parameters of a vhost
    ListParameters,
    /// Set a parameter of the whole broker
    SetGlobalParameter {
        name: String,
        /// In JSON
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    /// Remove a parameter of the whole broker
    ClearGlobalParameter { name: String },
    /// List the parameters of the whole broker
    ListGlobalParameters,
}

#[derive(clap::Args)]
pub(crate) struct Policy {
    name: String,
    /// A regular expression for the names that it applies to
    pattern: String,
    /// A JSON object, such as {"max-length": 1000}
    definition: String,
    /// Of the policies that match a name, only the highest applies
    #[arg(long, default_value_t = 0, allow_negative_numbers = true)]
    priority: i64,
    /// queues, classic_queues, quorum_queues, exchanges or all
    #[arg(long, value_name = "KIND", default_value = "all")]
    apply_to: String,
}

impl Policy {
    fn put(self, session: &Session, kind: &str, title: &str) -> Outcome {
        let Self {
            name,
            pattern,
            definition,
            priority,
            apply_to,
        } = self;
        let vhost = session.vhost();
        session.output.inform(format_args!(
            "Setting {title} \"{name}\" for pattern \"{pattern}\" to \"{definition}\" \
             with priority \"{priority}\" for vhost \"{vhost}\" ..."
        ));
        let policy = json!({
            "pattern": pattern,
            "definition": parse_json(&definition)?,
            "priority": priority,
            "apply-to": apply_to,
        });
        session.put(&[kind, vhost, &name], policy)
    }
}

impl Verb {
    pub(super) fn run(self, session: &Session) -> Outcome {
        let output = &session.output;
        let clear_in_vhost = |what: String, before: &[&str], name: &str| {
            let vhost = session.vhost();
            output.inform(format_args!("Clearing {what} on vhost \"{vhost}\" ..."));
            clear(session, &[before, &[vhost, name]].concat())
        };
        let announce_listing = |what: &str| {
            output.inform(format_args!(
                "Listing {what} for vhost \"{}\" ...",
                session.vhost()
            ));
        };
        match self {
            Self::SetPolicy(policy) => policy.put(session, "policies", "policy"),
            Self::SetOperatorPolicy(policy) => {
                policy.put(session, "operator-policies", "operator policy override")
            }
            Self::ClearPolicy { name } => {
                clear_in_vhost(format!("policy \"{name}\""), &["policies"], &name)
            }
            Self::ClearOperatorPolicy { name } => clear_in_vhost(
                format!("operator policy \"{name}\""),
                &["operator-policies"],
                &name,
            ),
            Self::ListPolicies => {
                announce_listing("policies");
                print_listing(session, &["policies", session.vhost()], POLICY_COLUMNS)
            }
            Self::ListOperatorPolicies => {
                announce_listing("operator policy overrides");
                print_listing(
                    session,
                    &["operator-policies", session.vhost()],
                    POLICY_COLUMNS,
                )
            }
            Self::SetParameter {
                component,
                name,
                value,
            } => {
                let vhost = session.vhost();
                // The URI of a link may hold a password.
                let shown = if value.contains('@') { "..." } else { &value };
                output.inform(format_args!(
                    "Setting runtime parameter \"{name}\" for component \"{component}\" \
                     to \"{shown}\" in vhost \"{vhost}\" ..."
                ));
                let parameter = json!({"value": parse_json(&value)?});
                session.put(&["parameters", &component, vhost, &name], parameter)
            }
            Self::ClearParameter { component, name } => {
                let what = format!("runtime parameter \"{name}\" for component \"{component}\"");
                clear_in_vhost(what, &["parameters", &component], &name)
            }
            Self::ListParameters => {
                announce_listing("runtime parameters");
                // The API lists them by component, so nothing else would notice a missing vhost.
                session.list(&["policies", session.vhost()], &["name"])?;
                let mut all =
                    session.list(&["parameters"], &["vhost", "component", "name", "value"])?;
                all.retain(|parameter| parameter["vhost"] == session.vhost());
                output.table(
                    &[Column::new("component"), Column::new("name"), VALUE],
                    &all,
                )
            }
            Self::SetGlobalParameter { name, value } => {
                output.inform(format_args!(
                    "Setting global runtime parameter \"{name}\" to \"{value}\" ..."
                ));
                session.put(
                    &["global-parameters", &name],
                    json!({"value": parse_json(&value)?}),
                )
            }
            Self::ClearGlobalParameter { name } => {
                output.inform(format_args!(
                    "Clearing global runtime parameter \"{name}\" ..."
                ));
                clear(session, &["global-parameters", &name])
            }
            Self::ListGlobalParameters => {
                output.inform("Listing global runtime parameters ...");
                print_listing(
                    session,
                    &["global-parameters"],
                    &[Column::new("name"), VALUE],
                )
            }
        }
    }
}

fn clear(session: &Session, path: &[&str]) -> Outcome {
    session
        .delete(path)
        .or_missing(Failure::not_found("Parameter does not exist"))
}
