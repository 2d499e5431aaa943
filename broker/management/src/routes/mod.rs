//! Every path of the API. The type of a handler's [`Call`](crate::call::Call) says which tag it needs.

mod bindings;
mod breakdown;
mod clients;
mod definitions;
mod exchanges;
mod health;
mod jobs;
mod links;
mod messages;
mod node;
mod overview;
mod permissions;
mod policies;
mod process;
mod queues;
mod users;
mod vhosts;

use std::sync::Arc;

use axum::routing::{any, delete, get, post, put};
use axum::{Router, middleware};
use warren_core::{Administrator, PolicyKind, Policymaker};

use crate::api::Api;
use crate::error::ApiError;
use crate::guard;

type Routes = Router<Arc<Api>>;

pub(crate) fn router(api: &Arc<Api>) -> Router {
    let routes = [
        node(),
        clients(),
        topology(),
        messages(),
        accounts(),
        policies(),
        links::routes(),
    ];
    let routes = (routes.into_iter().fold(Router::new(), Router::merge))
        .fallback(any(async || ApiError::not_found("Not Found")))
        .layer(middleware::from_fn_with_state(
            Arc::clone(api),
            guard::admit,
        ))
        .with_state(Arc::clone(api));
    warren_ui::router().nest("/api", routes)
}

#[rustfmt::skip]
fn node() -> Routes {
    Router::new()
        .route("/overview", get(overview::show))
        .route("/whoami", get(overview::whoami))
        .route("/cluster-name", get(overview::cluster_name).put(overview::name_cluster))
        .route("/version", get(overview::version))
        .route("/extensions", get(overview::nothing))
        .route("/feature-flags", get(overview::nothing))
        .route("/deprecated-features", get(overview::nothing))
        .route("/deprecated-features/used", get(overview::nothing))
        .route("/nodes", get(node::list))
        .route("/nodes/{node}", get(node::show))
        .route("/nodes/{node}/memory", get(node::memory))
        .route("/storage", get(node::storage))
        .route("/watermarks", get(node::watermarks).put(node::set_watermarks))
        .route("/log/level", put(process::set_log_level))
        .route("/log/reopen", post(process::reopen_log))
        .route("/stop", post(process::stop))
        .route("/all-configuration", get(definitions::export).post(definitions::import))
        .route("/definitions", get(definitions::export).post(definitions::import))
        .route("/definitions/{vhost}", get(definitions::export).post(definitions::import))
        .route("/aliveness-test/{vhost}", get(health::serving))
        .route("/healthchecks/node", get(health::serving))
        .route("/healthchecks/node/{node}", get(health::serving))
        .route("/health/checks/virtual-hosts", get(health::serving))
        .route("/health/checks/is-in-service", get(health::serving))
        .route("/health/checks/ready-to-serve-clients", get(health::serving))
        .route("/health/checks/node-is-quorum-critical", get(health::serving))
        .route("/health/checks/metadata-store/initialized", get(health::serving))
        .route("/health/checks/metadata-store/initialized/with-data", get(health::serving))
        .route("/health/checks/certificate-expiration/{count}/{unit}", get(health::certificates))
        .route("/health/checks/below-node-connection-limit", get(health::connection_limit))
        .route("/health/checks/alarms", get(health::alarms))
        .route("/health/checks/local-alarms", get(health::alarms))
        .route("/health/checks/port-listener/{port}", get(health::port))
        .route("/health/checks/protocol-listener/{protocols}", get(health::protocols))
}

#[rustfmt::skip]
fn clients() -> Routes {
    Router::new()
        .route("/connections", get(clients::connections))
        .route("/connections/{name}", get(clients::connection).delete(clients::close))
        .route("/connections/{name}/channels", get(clients::channels_of_connection))
        .route("/connections/username/{user}", get(clients::of_user).delete(clients::close))
        .route("/vhosts/{vhost}/connections", get(clients::connections))
        .route("/channels", get(clients::channels))
        .route("/channels/{name}", get(clients::channel))
        .route("/vhosts/{vhost}/channels", get(clients::channels))
        .route("/consumers", get(clients::consumers))
        .route("/consumers/{vhost}", get(clients::consumers))
}

#[rustfmt::skip]
fn topology() -> Routes {
    Router::new()
        .route("/exchanges", get(exchanges::list))
        .route("/exchanges/{vhost}", get(exchanges::list))
        .route("/exchanges/{vhost}/{name}", get(exchanges::show).put(exchanges::declare).delete(exchanges::delete))
        .route("/exchanges/{vhost}/{name}/bindings/source", get(bindings::from_exchange))
        .route("/exchanges/{vhost}/{name}/bindings/destination", get(bindings::to_exchange))
        .route("/queues", get(queues::list))
        .route("/queues/detailed", get(queues::list))
        .route("/queues/{vhost}", get(queues::list))
        .route("/queues/{vhost}/{name}", get(queues::show).put(queues::declare).delete(queues::delete))
        .route("/queues/{vhost}/{name}/contents", delete(queues::purge))
        .route("/queues/{vhost}/{name}/bindings", get(bindings::to_queue))
        .route("/bindings", get(bindings::list))
        .route("/bindings/{vhost}", get(bindings::list))
        .route("/bindings/{vhost}/e/{source}/{kind}/{destination}", get(bindings::between).post(bindings::bind))
        .route("/bindings/{vhost}/e/{source}/{kind}/{destination}/{key}", get(bindings::show).delete(bindings::unbind))
}

#[rustfmt::skip]
fn messages() -> Routes {
    Router::new()
        .route("/exchanges/{vhost}/{name}/publish", post(messages::publish))
        .route("/queues/{vhost}/{name}/get", post(messages::get))
        .route("/queues/{vhost}/{name}/browse", post(jobs::browse))
        .route("/queues/{vhost}/{name}/move", post(jobs::move_messages))
        .route("/queues/{vhost}/{name}/delete", post(jobs::delete_messages))
        .route("/backup", post(jobs::back_up))
        .route("/jobs", get(jobs::list))
        .route("/jobs/{id}", get(jobs::show).delete(jobs::cancel))
}

#[rustfmt::skip]
fn accounts() -> Routes {
    Router::new()
        .route("/vhosts", get(vhosts::list))
        .route("/vhosts/{name}", get(vhosts::show).put(vhosts::put).delete(vhosts::delete))
        .route("/vhosts/{name}/deletion/protection", post(vhosts::protect).delete(vhosts::protect))
        .route("/users", get(users::list))
        .route("/users/without-permissions", get(users::without_permissions))
        .route("/users/bulk-delete", post(users::delete_many))
        .route("/users/{name}", get(users::show).put(users::put).delete(users::delete))
        .route("/auth/hash_password/{password}", get(users::hash_password))
        .route("/permissions", get(permissions::list))
        .route("/vhosts/{vhost}/permissions", get(permissions::list))
        .route("/users/{user}/permissions", get(permissions::list))
        .route("/permissions/{vhost}/{user}", get(permissions::show).put(permissions::put).delete(permissions::delete))
        .route("/topic-permissions", get(permissions::list_topics))
        .route("/vhosts/{vhost}/topic-permissions", get(permissions::list_topics))
        .route("/users/{user}/topic-permissions", get(permissions::list_topics))
        .route("/topic-permissions/{vhost}/{user}", get(permissions::show_topics).put(permissions::put_topic).delete(permissions::delete_topics))
        .route("/topic-permissions/{vhost}/{user}/{exchange}", delete(permissions::delete_topics))
}

#[rustfmt::skip]
fn policies() -> Routes {
    Router::new()
        .nest("/policies", policies::routes::<Policymaker>(PolicyKind::Regular))
        .nest("/operator-policies", policies::routes::<Administrator>(PolicyKind::Operator))
        .route("/parameters", get(policies::parameters))
        .route("/parameters/{component}", get(policies::parameters))
        .route("/parameters/{component}/{vhost}", get(policies::parameters))
        .route("/parameters/{component}/{vhost}/{name}", get(policies::parameter).put(policies::put_parameter).delete(policies::delete_parameter))
        .route("/global-parameters", get(policies::globals))
        .route("/global-parameters/{name}", get(policies::global).put(policies::put_global).delete(policies::delete_global))
        .route("/vhost-limits", get(policies::vhost_limits))
        .route("/vhost-limits/{vhost}", get(policies::vhost_limits))
        .route("/vhost-limits/{vhost}/{limit}", put(policies::put_limit).delete(policies::delete_limit))
        .route("/user-limits", get(policies::user_limits))
        .route("/user-limits/{user}", get(policies::user_limits))
        .route("/user-limits/{user}/{limit}", put(policies::put_limit).delete(policies::delete_limit))
}
