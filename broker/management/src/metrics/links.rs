//! The metrics of shovels and federation links.

use std::collections::BTreeMap;

use warren_links::{Kind, State, Status};

use super::families::{Family, Metric, families};
use super::gather::labels;
use super::{Form, Rows};

/// One link, or the sum of all of one kind.
#[derive(Default)]
pub(super) struct Link {
    count: u64,
    running: u64,
    stalled: u64,
    forwarded: u64,
    pending: u64,
    failures: u64,
}

#[rustfmt::skip]
pub(super) const LINKS: &[Family<Link>] = families! { |it|
    "link_metrics", summed: true {
        "warren_links": it.count, "Shovels and federation links";
        "warren_links_running": it.running, "Links that have both ends and are not stalled";
        "warren_links_stalled": it.stalled, "Links that have both ends and cannot pass a message";
        "warren_link_messages_forwarded_total": it.forwarded, "Messages that the destination took";
        "warren_link_messages_pending": it.pending, "Messages on their way to the destination";
        "warren_link_failures_total": it.failures, "Ends that were lost or could not be reached";
    }
};

impl Link {
    fn add(&mut self, status: &Status) {
        self.count += 1;
        self.running += u64::from(status.state == State::Running);
        self.stalled += u64::from(matches!(status.state, State::Stalled(_)));
        self.forwarded += status.forwarded;
        self.pending += status.pending;
        self.failures += status.failures;
    }
}

/// With no `vhosts` it covers all.
pub(super) fn gather(statuses: &[Status], form: &Form, vhosts: &[&str]) -> Rows<Link> {
    let mut rows = BTreeMap::<_, Link>::new();
    for status @ Status { name, .. } in statuses {
        if vhosts.is_empty() || vhosts.contains(&&name.vhost[..]) {
            let key = (name.kind, Some(name).filter(|_| !form.is_summed()));
            rows.entry(key).or_default().add(status);
        }
    }
    let labelled = rows.into_iter().map(|((kind, name), link)| {
        let mut all = labels([("kind", Kind::name(kind))]);
        all.extend(name.into_iter().flat_map(|it| {
            let (vhost, upstream) = (&it.vhost[..], &it.upstream[..]);
            labels([
                ("vhost", vhost),
                ("name", &it.name),
                ("upstream", upstream),
                ("id", &it.id()),
            ])
        }));
        (all, link)
    });
    labelled.collect()
}
