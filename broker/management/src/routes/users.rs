//! Users.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use warren_access::PasswordHash;
use warren_config::definitions;
use warren_core::{Administrator, Broker, Command, LimitHolder};

use super::permissions;
use crate::call::{Call, Input};
use crate::error::{ApiError, Outcome, created_unless, no_content, reply};
use crate::fields::{Fields, fields, table_json};
use crate::import;
use crate::link::Link;
use crate::listing::{Item, Style};

pub(super) fn describe(
    broker: &Broker,
    by: &Administrator,
    name: &str,
    out: &mut Fields<'_>,
) -> Option<()> {
    let (password, tags) = broker.user(by, name).ok()?;
    fields!(out, {
        "name": name,
        "password_hash": password.to_base64(),
        "hashing_algorithm": password.algorithm().name(),
        "tags": tags,
        "limits": table_json(&broker.limits_of(&LimitHolder::User(name.to_owned()))),
    });
    Some(())
}

struct User {
    name: String,
    by: Arc<Administrator>,
}

impl Item for User {
    fn names<'a>(&'a self, _: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        Some(("", Cow::from(&self.name)))
    }

    fn describe(&self, broker: &mut Broker, _: &Style, out: &mut Fields<'_>) -> Option<()> {
        describe(broker, &self.by, &self.name, out)
    }
}

fn all(call: &Call<Administrator>) -> Vec<User> {
    let by = Arc::new(call.by.clone());
    let names = call.api.with(|broker| broker.user_names(&by));
    let user = |name| {
        let by = Arc::clone(&by);
        User { name, by }
    };
    names.into_iter().map(user).collect()
}

pub(super) async fn list(call: Call<Administrator>) -> Outcome {
    call.list(all(&call)).await
}

pub(super) async fn without_permissions(call: Call<Administrator>) -> Outcome {
    let (grants, mut users) = (permissions::grants(&call).await?, all(&call));
    let granted: HashSet<_> = grants.iter().filter_map(|it| it["user"].as_str()).collect();
    users.retain(|user| !granted.contains(&user.name[..]));
    call.list(users).await
}

pub(super) async fn show(call: Call<Administrator>) -> Outcome {
    let (name, by) = (call.name("name").to_owned(), Arc::new(call.by.clone()));
    call.show(|_| Ok(User { name, by }))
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
    let link = Link::open(&call.api);
    for name in names {
        link.turn(|broker| Ok(broker.operate(&call.by, &Command::DeleteUser { name })?))?;
        tokio::task::yield_now().await;
    }
    link.synced().await.map(|()| no_content())
}

pub(super) async fn hash_password(call: Call<Administrator>) -> Outcome {
    let hash = PasswordHash::new(call.name("password"));
    Ok(reply(&json!({"ok": hash.to_base64()})))
}
