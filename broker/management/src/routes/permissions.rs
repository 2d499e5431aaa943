//! Permissions and topic permissions.

use serde_json::{Value as Json, json};
use warren_config::definitions;
use warren_core::{Administrator, Broker, Command};

use crate::call::{Call, Input};
use crate::error::{ApiError, Outcome, created_unless};
use crate::import;

/// Each vhost and user that may have a grant between them: all, or those that the path names.
async fn holders(call: &Call<Administrator>) -> Outcome<Vec<[String; 2]>> {
    let (by, user) = (&call.by, call.optional("user"));
    let vhosts = call.api.with(|broker| {
        user.map(|name| broker.user(by, name)).transpose()?;
        broker.vhosts_for(by, call.optional("vhost"))
    })?;
    let mut holders = Vec::new();
    let visited = call.api.for_each(&vhosts, |broker, vhost| {
        let users = user.map_or_else(|| broker.grantees(by, vhost), |user| vec![user]);
        holders.extend(
            users
                .into_iter()
                .map(|user| [vhost.clone(), user.to_owned()]),
        );
    });
    visited.await;
    holders.sort_unstable();
    holders.dedup();
    Ok(holders)
}

pub(super) async fn grants(call: &Call<Administrator>) -> Outcome<Vec<Json>> {
    let (holders, mut grants) = (holders(call).await?, Vec::new());
    let visited = call.api.for_each(&holders, |broker, [vhost, user]| {
        grants.extend(broker.grant(&call.by, vhost, user).map(|granted| {
            json!({
                "vhost": vhost, "user": user, "configure": granted.configure.as_str(),
                "write": granted.write.as_str(), "read": granted.read.as_str(),
            })
        }));
    });
    visited.await;
    Ok(grants)
}

pub(super) async fn topic_grants(call: &Call<Administrator>) -> Outcome<Vec<Json>> {
    let (holders, mut grants) = (holders(call).await?, Vec::new());
    let visited = call.api.for_each(&holders, |broker, [vhost, user]| {
        for (exchange, granted) in broker.topic_grants(&call.by, vhost, user) {
            grants.push(json!({
                "vhost": vhost, "user": user, "exchange": exchange,
                "write": granted.write_template, "read": granted.read_template,
            }));
        }
    });
    visited.await;
    Ok(grants)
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
    call.list(grants(&call).await?).await
}

pub(super) async fn show(call: Call<Administrator>) -> Outcome {
    let granted = grants(&call).await?.pop();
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
    call.list(topic_grants(&call).await?).await
}

pub(super) async fn show_topics(call: Call<Administrator>) -> Outcome {
    let granted = Some(topic_grants(&call).await?).filter(|list| !list.is_empty());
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
