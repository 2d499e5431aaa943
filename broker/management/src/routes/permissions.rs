//! Permissions and topic permissions.

use serde_json::{Value as Json, json};
use warren_config::definitions;
use warren_core::{Administrator, Broker, Command};

use crate::call::{Call, Input};
use crate::error::{ApiError, Outcome, created_unless};
use crate::import;

/// Picks by the vhost and the user in the path, which must exist.
fn picker<'a>(
    call: &'a Call<Administrator>,
    broker: &Broker,
) -> Outcome<impl Fn(&str, &str) -> bool + use<'a>> {
    let (vhost, user) = (call.optional("vhost"), call.optional("user"));
    broker.vhosts_for(&call.by, vhost)?;
    user.map(|name| broker.user(&call.by, name)).transpose()?;
    Ok(move |in_vhost: &str, of_user: &str| {
        vhost.is_none_or(|it| it == in_vhost) && user.is_none_or(|it| it == of_user)
    })
}

pub(super) fn grants(call: &Call<Administrator>) -> Outcome<Vec<Json>> {
    let mut grants = call.api.with(|broker| {
        let (is_picked, all) = (picker(call, broker)?, broker.grants(&call.by));
        let picked = all.filter(|([vhost, user], _)| is_picked(vhost, user));
        let copies = picked.map(|(names, granted)| (names.map(str::to_owned), granted.clone()));
        Outcome::Ok(Vec::from_iter(copies))
    })?;
    grants.sort_unstable_by(|left, right| left.0.cmp(&right.0));
    let grants = grants.into_iter().map(|([vhost, user], granted)| {
        json!({
            "vhost": vhost, "user": user, "configure": granted.configure.as_str(),
            "write": granted.write.as_str(), "read": granted.read.as_str(),
        })
    });
    Ok(grants.collect())
}

pub(super) fn topic_grants(call: &Call<Administrator>) -> Outcome<Vec<Json>> {
    call.api.with(|broker| {
        let (is_picked, all) = (picker(call, broker)?, broker.topic_grants(&call.by));
        let mut picked = Vec::from_iter(all.filter(|([vhost, user, _], _)| is_picked(vhost, user)));
        picked.sort_unstable_by_key(|(names, _)| *names);
        let grants = picked
            .into_iter()
            .map(|([vhost, user, exchange], granted)| {
                json!({
                    "vhost": vhost, "user": user, "exchange": exchange,
                    "write": granted.write_template, "read": granted.read_template,
                })
            });
        Ok(grants.collect())
    })
}

async fn grant(call: &Call<Administrator>, command: Command) -> Outcome {
    let apply = |broker: &mut Broker| broker.operate(&call.by, &command);
    let existed = (call.api).change(|broker| apply(broker).map_err(ApiError::about_request));
    existed.await.map(created_unless)
}

fn none_granted() -> ApiError {
    ApiError::not_found("the user has no such permissions in the vhost")
}

pub(super) async fn list(call: Call<Administrator>) -> Outcome {
    call.list(grants(&call)?).await
}

pub(super) async fn show(call: Call<Administrator>) -> Outcome {
    let granted = grants(&call)?.pop();
    call.show(|_| granted.ok_or_else(none_granted))
}

pub(super) async fn put(call: Call<Administrator>, input: Input) -> Outcome {
    grant(
        &call,
        import::grant(definitions::grant(&call.complete(input))?),
    )
    .await
}

pub(super) async fn delete(call: Call<Administrator>) -> Outcome {
    let [vhost, user] = ["vhost", "user"].map(|key| call.name(key).to_owned());
    let command = Command::DeletePermissions { vhost, user };
    call.api.delete(&call.by, command).await
}

pub(super) async fn list_topics(call: Call<Administrator>) -> Outcome {
    call.list(topic_grants(&call)?).await
}

pub(super) async fn show_topics(call: Call<Administrator>) -> Outcome {
    let granted = Some(topic_grants(&call)?).filter(|list| !list.is_empty());
    call.list(granted.ok_or_else(none_granted)?).await
}

pub(super) async fn put_topic(call: Call<Administrator>, input: Input) -> Outcome {
    let entry = definitions::topic_grant(&call.complete(input))?;
    grant(&call, import::topic_grant(entry)).await
}

pub(super) async fn delete_topics(call: Call<Administrator>) -> Outcome {
    let command = Command::DeleteTopicPermissions {
        vhost: call.vhost().to_owned(),
        user: call.name("user").to_owned(),
        exchange: call.optional("exchange").map(str::to_owned),
    };
    call.api.delete(&call.by, command).await
}
