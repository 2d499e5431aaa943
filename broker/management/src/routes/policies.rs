//! Policies, parameters and limits.

use std::ops::Deref;

use axum::Router;
use axum::routing::get;
use serde_json::{Value as Json, json};
use warren_config::definitions;
use warren_core::{
    Administrator, Broker, BrokerError, Command, LimitHolder, Operator, Parameter, Policy,
    PolicyKind, Policymaker,
};

use super::Routes;
use crate::call::{Call, Input};
use crate::error::{ApiError, Outcome, no_content};
use crate::fields::{table_json, value_json};
use crate::import;

pub(super) fn policy_json(policy: &Policy) -> Json {
    let mut json = table_json(&policy.to_fields());
    (json["vhost"], json["name"]) = (policy.vhost[..].into(), policy.name[..].into());
    json
}

pub(super) fn parameter_json(it: &Parameter) -> Json {
    json!({"vhost": it.vhost, "component": it.component, "name": it.name, "value": value_json(&it.value)})
}

pub(super) fn globals_json(broker: &Broker) -> Vec<Json> {
    let all = broker.global_parameters();
    Vec::from_iter(all.map(|(name, value)| json!({"name": name, "value": value_json(value)})))
}

/// Answers with the one of `all` whose name is in the path.
fn show_named<R>(call: &Call<R>, all: Vec<Json>) -> Outcome {
    let found = all.into_iter().find(|it| it["name"] == call.name("name"));
    call.show(|_| found.ok_or_else(|| ApiError::not_found("Not Found")))
}

fn policies<R>(call: &Call<R>, by: &Operator, kind: PolicyKind) -> Outcome<Vec<Json>> {
    call.api.with(|broker| {
        let seen = broker.policies_for(by, kind, call.optional("vhost"))?;
        Ok(seen.map(policy_json).collect())
    })
}

/// The paths for one kind of policy. Anyone may list them, and a single one needs the role `R`.
pub(super) fn routes<R>(kind: PolicyKind) -> Routes
where
    R: TryFrom<Operator, Error = BrokerError> + Deref<Target = Operator> + Send + Sync + 'static,
{
    let list = get(async move |call: Call| call.list(policies(&call, &call.by, kind)?).await);
    let show = async move |call: Call<R>| show_named(&call, policies(&call, &call.by, kind)?);
    let put = async move |call: Call<R>, input: Input| {
        let mut entry = definitions::policy(&call.complete(input))?;
        entry.component = kind.component().to_owned();
        call.api.put(&call.by, import::parameter(entry)?).await
    };
    let delete = async move |call: Call<R>| {
        let command = Parameter::deletion(call.vhost(), kind.component(), call.name("name"))?;
        call.api.delete(&call.by, command).await
    };
    Router::new()
        .route("/", list.clone())
        .route("/{vhost}", list)
        .route("/{vhost}/{name}", get(show).put(put).delete(delete))
}

fn parameters_in_path(call: &Call<Policymaker>) -> Outcome<Vec<Json>> {
    let mut all = call.api.with(|broker| {
        let mut all = broker.parameters_for(&call.by, call.optional("vhost"))?;
        for it in all
            .iter_mut()
            .filter(|it| broker.holds_secrets_from(it, &call.by))
        {
            it.value = warren_links::without_passwords(&it.value);
        }
        Outcome::Ok(all)
    })?;
    all.retain(|it| {
        call.optional("component")
            .is_none_or(|name| name == it.component)
    });
    Ok(all.iter().map(parameter_json).collect())
}

pub(super) async fn parameters(call: Call<Policymaker>) -> Outcome {
    call.list(parameters_in_path(&call)?).await
}

pub(super) async fn parameter(call: Call<Policymaker>) -> Outcome {
    show_named(&call, parameters_in_path(&call)?)
}

pub(super) async fn put_parameter(call: Call<Policymaker>, input: Input) -> Outcome {
    let command = import::parameter(definitions::parameter(&call.complete(input))?)?;
    if let (Command::PutLinkParameter(link), Some(user)) = (&command, call.by.user()) {
        call.api.with(|broker| {
            broker.check_link_control(&call.by, call.vhost())?;
            warren_links::check_reach(broker, link, user)
        })?;
    }
    call.api.put(&call.by, command).await
}

pub(super) async fn delete_parameter(call: Call<Policymaker>) -> Outcome {
    let command = Parameter::deletion(call.vhost(), call.name("component"), call.name("name"));
    (call
        .api
        .delete(&call.by, command.map_err(ApiError::not_found)?))
    .await
}

pub(super) async fn globals(call: Call<Policymaker>) -> Outcome {
    call.list(call.api.with(|broker| globals_json(broker)))
        .await
}

pub(super) async fn global(call: Call<Policymaker>) -> Outcome {
    show_named(&call, call.api.with(|broker| globals_json(broker)))
}

pub(super) async fn put_global(call: Call<Policymaker>, input: Input) -> Outcome {
    let (name, value) = definitions::global_parameter(&call.complete(input))?;
    let command = Command::PutGlobalParameter { name, value };
    call.api.put(&call.by, command).await
}

pub(super) async fn delete_global(call: Call<Policymaker>) -> Outcome {
    let name = call.name("name").to_owned();
    let command = Command::DeleteGlobalParameter { name };
    call.api.delete(&call.by, command).await
}

/// `key` is `vhost` or `user`.
async fn limits(call: Call, key: &str) -> Outcome {
    let limits = call.api.with(|broker| {
        let seen = broker
            .limits_for(&call.by, call.optional("vhost"))?
            .into_iter();
        let picked = seen.filter_map(|(holder, limits)| match (holder, key) {
            (LimitHolder::Vhost(name), "vhost") | (LimitHolder::User(name), "user") => {
                let is_picked = call.optional(key).is_none_or(|only| only == name);
                is_picked.then(|| json!({key: name, "value": table_json(limits)}))
            }
            _ => None,
        });
        Outcome::Ok(picked.collect())
    });
    call.list::<Json>(limits?).await
}

pub(super) async fn vhost_limits(call: Call) -> Outcome {
    limits(call, "vhost").await
}

pub(super) async fn user_limits(call: Call) -> Outcome {
    if let (Some(user), Ok(by)) = (call.optional("user"), call.by.clone().try_into()) {
        call.api.with(|broker| broker.user(&by, user).map(drop))?;
    }
    limits(call, "user").await
}

/// Sets the limit that the path names, or with `None` clears it.
async fn change_limit(call: Call<Administrator>, value: Option<i64>) -> Outcome {
    let holder = match call.optional("user") {
        Some(user) => LimitHolder::User(user.to_owned()),
        None => LimitHolder::Vhost(call.vhost().to_owned()),
    };
    let name = warren_config::short_name(call.name("limit"))?;
    let changed = call.api.change(|broker| {
        let mut limits = broker.limits_of(&holder);
        match value {
            Some(value) => limits.insert(name, value),
            None => drop(limits.remove(name)),
        }
        let is_users = matches!(holder, LimitHolder::User(_));
        let changed = broker.operate(&call.by, &Command::PutLimits { holder, limits });
        changed.map_err(if is_users {
            ApiError::about_request
        } else {
            ApiError::from
        })
    });
    changed.await.map(|_| no_content())
}

pub(super) async fn put_limit(call: Call<Administrator>, input: Input) -> Outcome {
    let value = input.entry(&["value"])?.number("value")?;
    let value = value.ok_or_else(|| ApiError::bad_request("\"value\" is missing"))?;
    change_limit(call, Some(value)).await
}

pub(super) async fn delete_limit(call: Call<Administrator>) -> Outcome {
    change_limit(call, None).await
}
