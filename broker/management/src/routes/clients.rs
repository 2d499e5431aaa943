//! Connections, channels and consumers.

use std::borrow::Cow;

use axum::http::HeaderMap;
use warren_core::{
    Broker, ChannelId, ChannelView, ConnectionId, ConnectionState, ConnectionView, ConsumerId,
    Station, Wire,
};

use super::breakdown;
use crate::call::Call;
use crate::error::{Outcome, no_content};
use crate::fields::{Fields, fields, table_json};
use crate::listing::{Item, Style};
use crate::trends::{Figure, figures};

const WIRE: &[Figure<Wire>] = figures!(|it| {
    "recv_oct": it.received_bytes,
    "send_oct": it.sent_bytes,
});

fn state(connection: ConnectionView<'_>) -> &'static str {
    match connection.state() {
        ConnectionState::Running => "running",
        ConnectionState::Flow => "flow",
        ConnectionState::Blocking => "blocking",
        ConnectionState::Blocked => "blocked",
    }
}

/// How other objects refer to a connection.
pub(super) fn connection_details(connection: ConnectionView<'_>, out: &mut Fields<'_>) {
    fields!(out, {
        "name": connection.name,
        "peer_host": connection.client.address.ip(),
        "peer_port": connection.client.address.port(),
    });
}

/// The same for a channel.
pub(super) fn channel_details(channel: ChannelView<'_>, style: &Style, out: &mut Fields<'_>) {
    let connection = channel.connection;
    out.nest("channel_details", |out| {
        fields!(out, {
            "name": channel.name(),
            "number": channel.number,
            "connection_name": connection.name,
            "user": connection.session.user(),
            "node": &style.api.node,
            "peer_host": connection.client.address.ip(),
            "peer_port": connection.client.address.port(),
        });
    });
}

pub(super) fn consumer_details(
    consumers: impl IntoIterator<Item = ConsumerId>,
    broker: &Broker,
    style: &Style,
    out: &mut Fields<'_>,
) {
    let describe = |id, out: &mut Fields<'_>| consumer(id, broker, style, out);
    out.list("consumer_details", || consumers, describe);
}

impl Item for ConnectionId {
    fn names<'a>(&'a self, broker: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        let connection = broker.connection_view(*self)?;
        Some((connection.session.vhost(), connection.name.into()))
    }

    fn describe(&self, broker: &mut Broker, style: &Style, out: &mut Fields<'_>) -> Option<()> {
        let connection = broker.connection_view(*self)?;
        let client = connection.client;
        fields!(out, {
            "name": connection.name,
            "vhost": connection.session.vhost(),
            "user": connection.session.user(),
            "node": &style.api.node[..],
            "type": "network",
            "state": state(connection),
            "protocol": client.protocol,
            "host": client.local_address.ip(),
            "port": client.local_address.port(),
            "peer_host": client.address.ip(),
            "peer_port": client.address.port(),
            "ssl": client.is_tls,
            "auth_mechanism": &client.mechanism[..],
            "frame_max": client.frame_bytes_max,
            "channel_max": client.channel_max,
            "timeout": client.heartbeat_seconds,
            "channels": connection.channels().len(),
            "connected_at": connection.connected_ms,
            "client_properties": table_json(&client.properties),
        });
        if let Some(name) = client.properties.get("connection_name") {
            out.put("user_provided_name", || name.as_str());
        }
        out.put_counts(&connection.wire(), WIRE, style.data_rates);
        Some(())
    }
}

impl Item for ChannelId {
    fn names<'a>(&'a self, broker: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        let channel = broker.channel_view(*self)?;
        Some((channel.connection.session.vhost(), channel.name().into()))
    }

    fn describe(&self, broker: &mut Broker, style: &Style, out: &mut Fields<'_>) -> Option<()> {
        let channel = broker.channel_view(*self)?;
        let connection = channel.connection;
        fields!(out, {
            "name": channel.name(),
            "number": channel.number,
            "vhost": connection.session.vhost(),
            "user": connection.session.user(),
            "node": &style.api.node[..],
            "state": state(connection),
            "confirm": channel.unconfirmed.is_some(),
            "transactional": channel.uncommitted.is_some(),
            "consumer_count": channel.consumers().len(),
            "messages_unacknowledged": channel.unacknowledged,
            "messages_unconfirmed": channel.unconfirmed.unwrap_or_default(),
            "messages_uncommitted": channel.uncommitted.unwrap_or_default().0,
            "acks_uncommitted": channel.uncommitted.unwrap_or_default().1,
            "prefetch_count": channel.consumer_prefetch,
            "global_prefetch_count": channel.shared_prefetch,
        });
        out.nest("connection_details", |out| {
            connection_details(connection, out)
        });
        out.message_stats(&channel.flow(), style.message_rates);
        if style.is_alone {
            consumer_details(channel.consumers(), broker, style, out);
            let station = Station::Channel(*self);
            breakdown::describe(station, ["deliveries", "publishes"], broker, style, out);
        }
        Some(())
    }
}

impl Item for ConsumerId {
    fn names<'a>(&'a self, broker: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        let queue = broker.consumer_view(*self)?.queue;
        Some((&queue.vhost, Cow::from(&queue.name)))
    }

    fn describe(&self, broker: &mut Broker, style: &Style, out: &mut Fields<'_>) -> Option<()> {
        consumer(*self, broker, style, out)
    }
}

fn consumer(id: ConsumerId, broker: &Broker, style: &Style, out: &mut Fields<'_>) -> Option<()> {
    let consumer = broker.consumer_view(id)?;
    let channel = broker.channel_view(consumer.channel)?;
    fields!(out, {
        "consumer_tag": consumer.tag,
        "ack_required": !consumer.auto_ack,
        "exclusive": consumer.exclusive,
        "prefetch_count": consumer.prefetch,
        "consumer_timeout": consumer.timeout_ms.unwrap_or(0),
        "arguments": table_json(consumer.arguments),
        "active": consumer.is_the_active_one != Some(false),
        "activity_status": match consumer.is_the_active_one {
            None => "up",
            Some(true) => "single_active",
            Some(false) => "waiting",
        },
    });
    out.nest("queue", |out| {
        fields!(out, {"vhost": &consumer.queue.vhost, "name": &consumer.queue.name});
    });
    channel_details(channel, style, out);
    Some(())
}

pub(super) async fn connections(call: Call) -> Outcome {
    let vhost = call.optional("vhost");
    let seen =
        (call.api).with(|broker| broker.connections_for(&call.by, vhost).map(Vec::from_iter));
    call.list(seen?).await
}

pub(super) async fn of_user(call: Call) -> Outcome {
    let seen = (call.api).with(|broker| broker.connections_of(&call.by, call.name("user")));
    call.list(seen?).await
}

pub(super) async fn connection(call: Call) -> Outcome {
    call.show(|broker| Ok(broker.find_connection(&call.by, call.name("name"))?))
}

/// Closes one connection, or all of a user's.
pub(super) async fn close(call: Call, headers: HeaderMap) -> Outcome {
    let reason = (headers.get("x-reason")).map(|it| String::from_utf8_lossy(it.as_bytes()));
    let reason = reason.unwrap_or("Closed via management plugin".into());
    let closed = call.api.change(|broker| {
        let doomed = match call.optional("user") {
            Some(user) => broker.connections_of(&call.by, user)?,
            None => vec![broker.find_connection(&call.by, call.name("name"))?],
        };
        let close = |id| broker.close_connection(&call.by, id, &reason);
        Ok(doomed.into_iter().try_for_each(close)?)
    });
    closed.await.map(|()| no_content())
}

pub(super) async fn channels(call: Call) -> Outcome {
    let seen = (call.api).with(|broker| broker.channels_for(&call.by, call.optional("vhost")));
    call.list(seen?).await
}

pub(super) async fn channels_of_connection(call: Call) -> Outcome {
    let channels = call.api.with(|broker| {
        let id = broker.find_connection(&call.by, call.name("name"))?;
        let connection = broker.connection_view(id).into_iter();
        Outcome::Ok(connection.flat_map(ConnectionView::channels).collect())
    });
    call.list(channels?).await
}

pub(super) async fn channel(call: Call) -> Outcome {
    call.show(|broker| Ok(broker.find_channel(&call.by, call.name("name"))?))
}

pub(super) async fn consumers(call: Call) -> Outcome {
    let seen = (call.api).with(|broker| broker.consumers_for(&call.by, call.optional("vhost")));
    call.list(seen?).await
}
