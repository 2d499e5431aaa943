//! Metrics for Prometheus. As in RabbitMQ, their port asks for no login.

mod families;
mod gather;
mod links;

use std::fmt::{self, Write};
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::Uri;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabelValue, LabelValueEncoder, MetricEncoder, NoLabelSet, text,
};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use rustix::process::{Resource, getrlimit};
use warren_core::{COMPATIBLE_VERSION, Monitor, Operator, Routing};

use crate::api::{Api, aside};
use crate::call::Query;
use crate::error::{ApiError, Outcome};
use families::Family;

const MEDIA_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The process's file descriptors.
#[derive(Clone, Copy)]
pub(crate) struct Descriptors {
    pub open: u64,
    pub limit: u64,
}

impl Descriptors {
    pub fn count() -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        // Listing them takes one, so if that fails there is none left.
        let open = std::fs::read_dir("/dev/fd").map_or(limit, |list| list.count() as u64);
        Self { open, limit }
    }
}

/// The value of a label. It may be any text that a user has chosen.
struct Text(Box<str>);

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

/// The library writes a value as it is given.
impl EncodeLabelValue for Text {
    fn encode(&self, encoder: &mut LabelValueEncoder<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|letter| match letter {
            '\n' => encoder.write_str("\\n"),
            '\\' | '"' => write!(encoder, "\\{letter}"),
            _ => encoder.write_char(letter),
        })
    }
}

type Labels = Vec<(&'static str, Text)>;
type Rows<T> = Vec<(Labels, T)>;

#[derive(Default)]
enum Form {
    #[default]
    Summed,
    PerObject,
    /// Only these families, for each object, under names of their own.
    Detailed(Vec<String>),
}

impl Form {
    fn endpoint(&self) -> &'static str {
        match self {
            Self::Summed => "aggregated",
            Self::PerObject => "per-object",
            Self::Detailed(_) => "detailed",
        }
    }

    fn is_summed(&self) -> bool {
        matches!(self, Self::Summed)
    }

    fn wants<T>(&self, family: &Family<T>) -> bool {
        match self {
            Self::Summed => family.is_summed,
            Self::PerObject => true,
            Self::Detailed(names) => names.iter().any(|name| name == family.name),
        }
    }

    fn wants_any<T>(&self, families: &[Family<T>]) -> bool {
        families.iter().any(|family| self.wants(family))
    }

    fn name(&self, name: &str) -> String {
        match self {
            Self::Detailed(_) => name.replacen('_', "_detailed_", 1),
            _ => name.to_owned(),
        }
    }
}

/// The figures of one scrape, to be encoded without the broker.
#[derive(Default)]
struct Scrape {
    form: Form,
    identity: Labels,
    node: Rows<families::Node>,
    queues: Rows<families::Queue>,
    exchanges: Rows<Routing>,
    channels: Rows<families::Channel>,
    connections: Rows<families::Connection>,
    links: Rows<links::Link>,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.form.endpoint())
    }
}

impl Scrape {
    fn encode_rows<T>(
        &self,
        encoder: &mut DescriptorEncoder<'_>,
        families: &[Family<T>],
        rows: &Rows<T>,
    ) -> fmt::Result {
        let wanted = families.iter().filter(|family| self.form.wants(family));
        for metric in wanted.flat_map(|family| family.metrics) {
            let name = self.form.name(metric.name);
            // The library adds the suffix back.
            let counter = name.strip_suffix("_total");
            let kind = counter.map_or(MetricType::Gauge, |_| MetricType::Counter);
            let mut all =
                encoder.encode_descriptor(counter.unwrap_or(&name), metric.help, None, kind)?;
            for (labels, figures) in rows {
                crate::pace::step();
                let value = (metric.read)(figures);
                let put = |one: &mut MetricEncoder<'_>| match counter {
                    Some(_) => one.encode_counter::<NoLabelSet, _, u64>(&value, None),
                    None => one.encode_gauge(&i64::try_from(value).unwrap_or(i64::MAX)),
                };
                match labels.is_empty() {
                    true => put(&mut all)?,
                    false => put(&mut all.encode_family(labels)?)?,
                }
            }
        }
        Ok(())
    }

    fn encode_syncs(&self, encoder: &mut DescriptorEncoder<'_>) -> fmt::Result {
        let syncs = &self.node[0].1.store.sync_latencies;
        let seconds = |us| us as f64 / 1e6;
        let buckets = syncs
            .buckets()
            .map(|(bound, count)| (bound.map_or(f64::MAX, seconds), count));
        let (name, help) = (
            "warren_storage_sync_seconds",
            "How long a synced write to the log takes",
        );
        let (sum, buckets) = (seconds(syncs.total_us), Vec::from_iter(buckets));
        (encoder.encode_descriptor(name, help, None, MetricType::Histogram)?)
            .encode_histogram::<NoLabelSet>(sum, syncs.count(), &buckets, None)
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let build: Labels = vec![
            ("rabbitmq_version", COMPATIBLE_VERSION.into()),
            ("warren_version", env!("CARGO_PKG_VERSION").into()),
        ];
        for (name, help, labels) in [
            ("rabbitmq_build_info", "The node's versions", &build),
            ("rabbitmq_identity_info", "The node's names", &self.identity),
        ] {
            let mut info = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            info.encode_family(labels)?.encode_gauge(&1_i64)?;
        }
        self.encode_rows(&mut encoder, families::NODE, &self.node)?;
        if !matches!(self.form, Form::Detailed(_)) {
            self.encode_syncs(&mut encoder)?;
        }
        self.encode_rows(&mut encoder, families::QUEUES, &self.queues)?;
        self.encode_rows(&mut encoder, families::EXCHANGES, &self.exchanges)?;
        self.encode_rows(&mut encoder, links::LINKS, &self.links)?;
        self.encode_rows(&mut encoder, families::CHANNELS, &self.channels)?;
        self.encode_rows(&mut encoder, families::CONNECTIONS, &self.connections)
    }
}

pub(crate) fn router(api: &Arc<Api>) -> Router {
    let usual = async |State(api): State<Arc<Api>>| match api.config.http.has_per_object_metrics {
        true => scrape(&api, Form::PerObject, Vec::new()).await,
        false => scrape(&api, Form::Summed, Vec::new()).await,
    };
    let per_object =
        async |State(api): State<Arc<Api>>| scrape(&api, Form::PerObject, Vec::new()).await;
    Router::new()
        .route("/metrics", get(usual))
        .route("/metrics/per-object", get(per_object))
        .route("/metrics/detailed", get(detailed))
        .with_state(Arc::clone(api))
}

async fn detailed(State(api): State<Arc<Api>>, uri: Uri) -> Outcome {
    fn names<T>(families: &'static [Family<T>]) -> Vec<&'static str> {
        families.iter().map(|family| family.name).collect()
    }
    use families::{CHANNELS, CONNECTIONS, EXCHANGES, NODE, QUEUES};

    let known = [
        names(NODE),
        names(QUEUES),
        names(EXCHANGES),
        names(CHANNELS),
        names(CONNECTIONS),
        names(links::LINKS),
    ]
    .concat();
    let query = Query::of(&uri);
    if let Some(name) = query.all("family").find(|name| !known.contains(name)) {
        let reason = format!(
            "there is no family {name:?}; there are {}",
            known.join(", ")
        );
        return Err(ApiError::bad_request(reason));
    }
    let form = Form::Detailed(query.all("family").map(str::to_owned).collect());
    scrape(&api, form, query.all("vhost").collect()).await
}

/// With no `vhosts` it covers all.
async fn scrape(api: &Api, form: Form, mut vhosts: Vec<&str>) -> Outcome {
    let by = Monitor::try_from(Operator::owner())?;
    let mut scrape = Scrape {
        form,
        ..Scrape::default()
    };
    scrape.gather_totals(api, &by).await?;
    if vhosts.is_empty() && !scrape.form.is_summed() {
        scrape.gather_objects(api, &by, None).await?;
    }
    scrape.links = links::gather(&api.links.statuses(), &scrape.form, &vhosts);
    vhosts.sort_unstable();
    vhosts.dedup();
    for vhost in vhosts {
        scrape.gather_objects(api, &by, Some(vhost)).await?;
    }
    let encoded = aside(move || {
        let (mut registry, mut encoded) = (Registry::default(), String::new());
        registry.register_collector(Box::new(scrape));
        text::encode(&mut encoded, &registry).expect("a string takes any text");
        encoded
    });
    Ok(([(CONTENT_TYPE, MEDIA_TYPE)], encoded.await).into_response())
}
