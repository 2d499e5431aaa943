//! The plans of federation links: one for each federated exchange or queue, and each upstream.

use std::collections::HashMap;

use warren_access::Pattern;
use warren_core::{FEDERATION_KEYS, Federated, LinkComponent, LinkParameter, Policy};
use warren_routing::{Table, Value};

use super::{
    DestinationPlan, Kind, LinkName, Plan, QueueSpec, Snapshot, SourcePlan, Supply, fit, readable,
};
use crate::relay::{Rules, Stamp};
use crate::settings::{ALL_UPSTREAMS, Address, DeleteAfter, SetMember, Upstream};

/// Lower than that of ordinary consumers, so that a link gets only what they have no room for.
const CONSUMER_PRIORITY: i64 = -1;

/// An upstream that a policy applies.
struct Applied<'a> {
    name: &'a str,
    upstream: Upstream,
    /// Who gave its URI, and who else has had a say in it.
    authors: [Option<&'a String>; 2],
}

pub(super) fn plans(snapshot: &Snapshot) -> Vec<Plan> {
    let (mut by_policy, mut plans) = (HashMap::new(), Vec::new());
    for (federated, policy) in &snapshot.federated {
        let upstreams = by_policy.entry((&policy.vhost, &policy.definition));
        let upstreams = upstreams.or_insert_with(|| applied_by(snapshot, policy));
        plans.extend(
            upstreams
                .iter()
                .map(|it| plan(snapshot, federated, policy, it)),
        );
    }
    plans
}

fn applied_by<'a>(snapshot: &'a Snapshot, policy: &Policy) -> Vec<Applied<'a>> {
    let all = |component| {
        let parameters = snapshot.parameters.iter().map(|(parameter, _)| parameter);
        parameters.filter(move |it| it.id.component == component && it.id.vhost == policy.vhost)
    };
    let named = |component, name: &str| all(component).find(|it| it.id.name == name);
    let apply =
        |parameter: &'a LinkParameter, overrides: &Table, set_author: Option<&'a String>| {
            Some(Applied {
                name: &parameter.id.name,
                upstream: readable(parameter, Upstream::parse(&parameter.value, overrides))?,
                authors: match overrides.get("uri") {
                    Some(_) => [set_author, parameter.author.as_ref()],
                    None => [parameter.author.as_ref(), set_author],
                },
            })
        };
    let matching = |is_wanted: &dyn Fn(&str) -> bool| {
        let wanted = all(LinkComponent::Upstream).filter(|it| is_wanted(&it.id.name));
        Vec::from_iter(wanted.filter_map(|it| apply(it, &Table::new(), None)))
    };
    let members = |set: &'a LinkParameter| {
        let members = readable(set, SetMember::parse_all(&set.value)).unwrap_or_default();
        Vec::from_iter(members.into_iter().filter_map(|member| {
            let parameter = named(LinkComponent::Upstream, &member.upstream)?;
            apply(parameter, &member.overrides, set.author.as_ref())
        }))
    };
    match FEDERATION_KEYS.map(|key| policy.definition.get(key).and_then(Value::as_str)) {
        [Some(wanted), ..] => matching(&|name| name == wanted),
        [_, Some(ALL_UPSTREAMS), _] | [.., Some("")] => matching(&|_| true),
        [_, Some(set), _] => named(LinkComponent::UpstreamSet, set).map_or_else(Vec::new, members),
        [.., pattern] => match pattern.map(Pattern::new) {
            Some(Ok(pattern)) => matching(&|name| pattern.matches(name)),
            _ => Vec::new(),
        },
    }
}

fn plan(snapshot: &Snapshot, federated: &Federated, policy: &Policy, applied: &Applied) -> Plan {
    let (upstream, vhost) = (&applied.upstream, &policy.vhost);
    let mut rules = Rules {
        ack_mode: upstream.pace.ack_mode,
        message_bytes_max: snapshot.message_bytes_max,
        ..Rules::default()
    };
    let mut consumer_arguments = Table::new();
    let (kind, name, origin, queue, supply) = match federated {
        Federated::Exchange(key, exchange) => {
            rules.exchange = Some(exchange.name.clone());
            let origin = upstream.exchange.as_ref().unwrap_or(&exchange.name);
            let buffer = buffer_name(snapshot, upstream, origin, [vhost, &exchange.name]);
            let buffer = QueueSpec::buffer("federation", buffer, &upstream.buffer_arguments);
            let supply = Supply::Mirror(*key, exchange.clone(), upstream.clone().into());
            (Kind::Exchange, &exchange.name, origin, buffer, supply)
        }
        Federated::Queue(key, queue) => {
            (rules.exchange, rules.key) = (Some(String::new()), Some(queue.name.clone()));
            rules.needs_route = true;
            consumer_arguments.insert("x-priority", CONSUMER_PRIORITY);
            let origin = upstream.queue.as_ref().unwrap_or(&queue.name);
            let twin = QueueSpec {
                durable: queue.durable,
                auto_delete: queue.auto_delete,
                ..QueueSpec::durable(origin, &queue.arguments)
            };
            (
                Kind::Queue,
                &queue.name,
                origin,
                twin,
                Supply::OnDemand(*key),
            )
        }
    };
    let mut stamp = Stamp::default();
    stamp.edit.drops_user_id = !upstream.trusts_user_id;
    let consumer_tag = upstream.consumer_tag.clone();
    Plan {
        name: LinkName {
            vhost: vhost.clone(),
            kind,
            name: name.clone(),
            upstream: applied.name.to_owned(),
            origin: origin.clone(),
        },
        revision: 0,
        cluster: snapshot.cluster.clone(),
        author: applied.authors[0].cloned(),
        coauthors: Vec::from_iter(
            applied.authors[1]
                .into_iter()
                .chain(&policy.author)
                .cloned(),
        ),
        source: SourcePlan {
            addresses: upstream.addresses.clone(),
            queue,
            supply,
            prefetch: upstream.pace.prefetch,
            consumer_tag: consumer_tag
                .unwrap_or_else(|| fit(format!("federation-link-{}", applied.name))),
            consumer_arguments,
        },
        destination: DestinationPlan {
            addresses: vec![Address::local(vhost)],
            queue: None,
        },
        rules: Rules { stamp, ..rules },
        leaves_trail: true,
        reconnect_delay: Some(upstream.pace.reconnect_delay),
        delete_after: DeleteAfter::Never,
        lifetime: None,
        terminals: Vec::new(),
    }
}

/// The name that RabbitMQ gives it, which the permissions and policies upstream were written for.
fn buffer_name(
    snapshot: &Snapshot,
    upstream: &Upstream,
    origin: &str,
    [vhost, exchange]: [&str; 2],
) -> String {
    let difference = match (upstream.addresses[0].uri.vhost == vhost, origin == exchange) {
        (true, true) => String::new(),
        (true, false) => format!(":{exchange}"),
        (false, _) => format!(":{vhost}:{exchange}"),
    };
    format!("federation: {origin} -> {}{difference}", snapshot.cluster)
}
