//! Users.

use std::collections::HashSet;

use serde_json::{Value as Json, json};
use warren_access::PasswordHash;
use warren_config::definitions;
use warren_core::{Administrator, Broker, Command, LimitHolder};

use crate::call::{Call, Input};
use crate::error::{ApiError, Outcome, created_unless, no_content, reply};
use crate::fields::table_json;
use crate::import;

fn user_json(broker: &Broker, by: &Administrator, name: &str) -> Outcome<Json> {
    let (password, tags) = broker.user(by, name)?;
    Ok(json!({
        "name": name,
        "password_hash": password.to_base64(),
        "hashing_algorithm": password.algorithm().name(),
        "tags": Json::from_iter(tags.iter()),
        "limits": table_json(&broker.limits_of(&LimitHolder::User(name.to_owned()))),
    }))
}

/// Those of the users who still exist, by name.
pub(super) async fn described(call: &Call<Administrator>, mut names: Vec<String>) -> Vec<Json> {
    names.sort_unstable();
    let mut users = Vec::new();
    let visit =
        |broker: &mut Broker, name: &String| users.extend(user_json(broker, &call.by, name));
    call.api.for_each(&names, visit).await;
    users
}

pub(super) async fn list(call: Call<Administrator>) -> Outcome {
    let names = call.api.with(|broker| broker.user_names(&call.by));
    call.list(described(&call, names).await).await
}

pub(super) async fn without_permissions(call: Call<Administrator>) -> Outcome {
    let names = call.api.with(|broker| {
        let granted: HashSet<_> = broker.grants(&call.by).map(|([_, user], _)| user).collect();
        let mut names = broker.user_names(&call.by);
        names.retain(|name| !granted.contains(&name[..]));
        names
    });
    call.list(described(&call, names).await).await
}

pub(super) async fn show(call: Call<Administrator>) -> Outcome {
    call.show(|broker| user_json(broker, &call.by, call.name("name")))
}

pub(super) async fn put(call: Call<Administrator>, input: Input) -> Outcome {
    let json = call.complete(input);
    let mut user = definitions::user(&json)?;
    let existed = call.api.change(|broker| {
        if let Ok((password, tags)) = broker.user(&call.by, &user.name) {
            if json["password"].is_null() && json["password_hash"].is_null() {
                user.password = password.clone();
            }
            if json["tags"].is_null() {
                user.tags = tags.clone();
            }
        }
        Ok(broker.operate(&call.by, &import::user(user))?)
    });
    existed.await.map(created_unless)
}

pub(super) async fn delete(call: Call<Administrator>) -> Outcome {
    let name = call.name("name").to_owned();
    (call.api.delete(&call.by, Command::DeleteUser { name })).await
}

pub(super) async fn delete_many(call: Call<Administrator>, input: Input) -> Outcome {
    let names = input.0["users"].as_array().and_then(|list| {
        let names = list.iter().map(|name| name.as_str().map(str::to_owned));
        names.collect::<Option<Vec<_>>>()
    });
    let names = names.ok_or_else(|| ApiError::bad_request("\"users\" must be a list of names"))?;
    let deleted = call.api.change(|broker| {
        let delete = |name| {
            broker
                .operate(&call.by, &Command::DeleteUser { name })
                .map(drop)
        };
        Ok(names.into_iter().try_for_each(delete)?)
    });
    deleted.await.map(|()| no_content())
}

pub(super) async fn hash_password(call: Call<Administrator>) -> Outcome {
    let hash = PasswordHash::new(call.name("password"));
    Ok(reply(&json!({"ok": hash.to_base64()})))
}
