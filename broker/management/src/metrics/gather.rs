//! Copying the figures of one scrape out of the broker.

use warren_core::{Broker, ChannelView, Monitor, Routing};

use super::families::{self, Channel, Connection, Node, Queue};
use super::{Descriptors, Labels, Rows, Scrape};
use crate::api::Api;
use crate::error::Outcome;

impl Channel {
    fn add(&mut self, channel: ChannelView<'_>) {
        let (publishes, acks) = channel.uncommitted.unwrap_or_default();
        self.consumers += channel.consumers().len() as u64;
        self.unacknowledged += channel.unacknowledged as u64;
        self.unconfirmed += channel.unconfirmed.unwrap_or_default();
        self.uncommitted += publishes as u64;
        self.uncommitted_acks += acks as u64;
        self.prefetch += u64::from(channel.consumer_prefetch);
    }
}

pub(super) fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.into())).into()
}

impl Scrape {
    /// The node's own metrics and, if that is the form of the scrape, the totals of its objects.
    /// The time that this takes does not depend on the number of idle queues.
    pub(super) async fn gather_totals(&mut self, api: &Api, by: &Monitor) -> Outcome<()> {
        api.survey().await;
        let descriptors = Descriptors::count();
        let (node, traffic, wire, channel_ids) = api.with(|broker| {
            let (view, traffic) = (broker.node_view(by), broker.traffic_for(by)?.current);
            let node = Node {
                uptime_seconds: view.uptime_ms / 1000,
                alarms: view.alarms,
                counters: view.counters,
                churn: view.figures.current.churn,
                store: view.store,
                counts: broker.count_objects(by)?,
                flow: traffic.flow,
                descriptors,
            };
            self.identity = labels([
                ("rabbitmq_node", &api.node),
                ("rabbitmq_cluster", &api.cluster_name(broker)),
                ("rabbitmq_endpoint", self.form.endpoint()),
            ]);
            Outcome::Ok((
                node,
                traffic,
                view.figures.current.wire,
                broker.channels_for(by, None)?,
            ))
        })?;
        if self.form.is_summed() {
            let mut channel = Channel {
                flow: traffic.flow,
                ..Channel::default()
            };
            let visited = api.for_each(&channel_ids, |broker, &id| {
                broker
                    .channel_view(id)
                    .into_iter()
                    .for_each(|it| channel.add(it));
            });
            visited.await;
            let queue = Queue {
                traffic,
                consumers: node.counts.consumers as u64,
                cached_bytes: node.store.cached_bytes,
                ..Queue::default()
            };
            let channels = node.counts.channels as u64;
            self.queues.push((Labels::new(), queue));
            self.channels.push((Labels::new(), channel));
            (self.connections).push((Labels::new(), Connection { wire, channels }));
        }
        self.node.push((Labels::new(), node));
        Ok(())
    }

    /// The objects of one vhost, or of all.
    pub(super) async fn gather_objects(
        &mut self,
        api: &Api,
        by: &Monitor,
        vhost: Option<&str>,
    ) -> Outcome<()> {
        let form = &self.form;
        if form.wants_any(families::QUEUES) {
            let keys = api.census(|broker| broker.queues_for(by, vhost)).await?;
            gather(api, &keys, &mut self.queues, |broker, key| {
                let oldest_age_ms = broker.oldest_message_age_ms(key).unwrap_or_default();
                let queue = broker.queue_view(key)?;
                let figures = Queue {
                    traffic: queue.traffic().current,
                    consumers: queue.consumers().len() as u64,
                    cached_bytes: queue.cached_bytes(),
                    counters: *queue.counters,
                    paging: queue.paging(),
                    oldest_age_ms,
                };
                let it = queue.definition;
                Some((labels([("vhost", &it.vhost), ("queue", &it.name)]), figures))
            })
            .await;
        }
        if form.wants_any(families::EXCHANGES) {
            let keys = api.census(|broker| broker.exchanges_for(by, vhost)).await?;
            gather(api, &keys, &mut self.exchanges, |broker, key| {
                let exchange = broker.exchange_view(key)?;
                let (it, routing) = (exchange.definition, exchange.routing.current);
                let names = || labels([("vhost", &it.vhost), ("exchange", &it.name)]);
                (routing != Routing::default()).then(|| (names(), routing))
            })
            .await;
        }
        if form.wants_any(families::CHANNELS) {
            let ids = api.with(|broker| broker.channels_for(by, vhost))?;
            gather(api, &ids, &mut self.channels, |broker, id| {
                let (channel, mut figures) = (broker.channel_view(id)?, Channel::default());
                figures.add(channel);
                figures.flow = channel.flow().current;
                let vhost = channel.connection.session.vhost();
                Some((
                    labels([("vhost", vhost), ("channel", &channel.name())]),
                    figures,
                ))
            })
            .await;
        }
        if form.wants_any(families::CONNECTIONS) {
            let ids = api.with(|broker| broker.connections_for(by, vhost).map(Vec::from_iter))?;
            gather(api, &ids, &mut self.connections, |broker, id| {
                let it = broker.connection_view(id)?;
                let (wire, channels) = (it.wire().current, it.channels().len() as u64);
                let names = labels([("vhost", it.session.vhost()), ("connection", it.name)]);
                Some((names, Connection { wire, channels }))
            })
            .await;
        }
        Ok(())
    }
}

async fn gather<K: Copy, T>(
    api: &Api,
    keys: &[K],
    rows: &mut Rows<T>,
    read: impl Fn(&mut Broker, K) -> Option<(Labels, T)>,
) {
    rows.reserve(keys.len());
    (api.for_each(keys, |broker, &key| rows.extend(read(broker, key)))).await;
}
