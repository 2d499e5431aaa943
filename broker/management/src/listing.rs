//! Lists of objects: filtered, sorted, paged and cut down to columns.
//!
//! A first pass takes only each object's name and the value to sort by. Then just the objects that
//! are shown are described, and a long list is sent as it is encoded.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use futures_util::stream;
use serde_json::Value as Json;
use tokio::task::coop::consume_budget;
use warren_access::Pattern;
use warren_core::Broker;

use crate::api::Api;
use crate::call::{Call, Query};
use crate::error::{ApiError, Outcome, encoded_reply};
use crate::fields::{Columns, Fields, close};
use crate::pace;
use crate::trends::Span;

const PAGE_SIZE_USUAL: usize = 100;
const PAGE_SIZE_MAX: usize = 500;
/// Making a row is mostly waiting for memory, and the processor can wait for several at once.
const ROWS_PER_STEP: usize = 32;

/// How objects are to be described.
pub(crate) struct Style {
    pub api: Arc<Api>,
    pub columns: Columns,
    /// Whether one object was asked for. It then comes with what hangs on it.
    pub is_alone: bool,
    pub lengths: Option<Span>,
    pub message_rates: Option<Span>,
    pub data_rates: Option<Span>,
    pub node_figures: Option<Span>,
}

/// Something that can be listed. It may have gone by the time that it is looked at.
pub(crate) trait Item: Send + Sync + 'static {
    /// Its vhost and its name.
    fn names<'a>(&'a self, broker: &'a Broker) -> Option<(&'a str, Cow<'a, str>)>;

    fn describe(&self, broker: &mut Broker, style: &Style, out: &mut Fields<'_>) -> Option<()>;
}

/// An object that is described already.
impl Item for Json {
    fn names<'a>(&'a self, _: &'a Broker) -> Option<(&'a str, Cow<'a, str>)> {
        let name = self["name"].as_str().or(self["user"].as_str());
        let vhost = self["vhost"].as_str().unwrap_or_default();
        Some((vhost, name.unwrap_or_default().into()))
    }

    fn describe(&self, _: &mut Broker, _: &Style, out: &mut Fields<'_>) -> Option<()> {
        self.as_object().map(|object| out.put_all(object))
    }
}

/// What an item is filtered and sorted by. Its texts are in one buffer that all rows share.
struct Row {
    index: usize,
    vhost: Range<usize>,
    name: Range<usize>,
    value: Json,
}

enum NameFilter {
    Text(String),
    Pattern(Pattern),
}

impl NameFilter {
    fn of(query: &Query) -> Outcome<Option<Self>> {
        let Some(name) = query.get("name") else {
            return Ok(None);
        };
        Ok(Some(match query.flag("use_regex")? {
            true => {
                Self::Pattern(Pattern::new(&format!("(?i){name}")).map_err(ApiError::bad_request)?)
            }
            false => Self::Text(name.to_lowercase()),
        }))
    }

    /// A pattern can take long over each name, and other requests must go on meanwhile.
    async fn apply(&self, rows: Vec<Row>, texts: &str) -> Vec<Row> {
        let mut admitted = Vec::new();
        for row in rows {
            if self.admits(&texts[row.name.clone()]) {
                admitted.push(row);
            }
            consume_budget().await;
        }
        admitted
    }

    fn admits(&self, name: &str) -> bool {
        match self {
            Self::Text(text) => name.to_lowercase().contains(text),
            Self::Pattern(pattern) => pattern.matches(name),
        }
    }
}

/// A missing value comes first, and objects and lists are all alike.
fn compare(left: &Json, right: &Json) -> Ordering {
    let number = |json: &Json| json.as_f64().or(json.as_bool().map(f64::from));
    let by_number = number(left).partial_cmp(&number(right));
    (by_number.unwrap_or(Ordering::Equal)).then_with(|| left.as_str().cmp(&right.as_str()))
}

/// The number and the size of the page that was asked for.
fn page_of(query: &Query) -> Outcome<Option<(usize, usize)>> {
    let size = query.number("page_size")?.unwrap_or(PAGE_SIZE_USUAL);
    match query.number("page")? {
        None => Ok(None),
        Some(page @ 1..) if (1..=PAGE_SIZE_MAX).contains(&size) => Ok(Some((page, size))),
        Some(_) => Err(ApiError::bad_request(format!(
            "page counts from 1, and page_size is from 1 to {PAGE_SIZE_MAX}"
        ))),
    }
}

impl<R> Call<R> {
    pub fn style(&self, is_alone: bool) -> Outcome<Style> {
        Ok(Style {
            api: Arc::clone(&self.api),
            columns: Columns::parse(self.query.get("columns").unwrap_or_default())?,
            is_alone,
            lengths: Span::of(&self.query, "lengths")?,
            message_rates: Span::of(&self.query, "msg_rates")?,
            data_rates: Span::of(&self.query, "data_rates")?,
            node_figures: Span::of(&self.query, "node_stats")?,
        })
    }

    /// Answers with the object that `find` finds.
    pub fn show<K: Item>(&self, find: impl FnOnce(&mut Broker) -> Outcome<K>) -> Outcome {
        let style = self.style(true)?;
        self.api.with(|broker| {
            let item = find(broker)?;
            Fields::answer(&style.columns, |out| item.describe(broker, &style, out))
        })
    }

    pub async fn list<K: Item>(&self, items: Vec<K>) -> Outcome {
        let (style, page) = (self.style(false)?, page_of(&self.query)?);
        let filter = NameFilter::of(&self.query)?;
        let is_reversed = self.query.flag("sort_reverse")?;
        let sort = self.query.get("sort").filter(|&field| field != "vhost");
        let is_by_name = sort == Some("name");
        let column = sort
            .filter(|_| !is_by_name)
            .map(Columns::parse)
            .transpose()?;

        let (mut rows, texts) = style.rows(&items, column.as_ref()).await;
        let total_count = rows.len();
        if let Some(filter) = filter {
            rows = filter.apply(rows, &texts).await;
        }
        let names = |row: &Row| {
            let [vhost, name] = [&row.vhost, &row.name].map(|at| &texts.as_bytes()[at.clone()]);
            if is_by_name {
                (name, vhost)
            } else {
                (vhost, name)
            }
        };
        let order = |left: &Row, right: &Row| {
            pace::step();
            let order = compare(&left.value, &right.value)
                .then_with(|| names(left).cmp(&names(right)))
                .then(left.index.cmp(&right.index));
            if is_reversed { order.reverse() } else { order }
        };

        let Some((page, size)) = page else {
            rows.sort_unstable_by(order);
            let order = rows.into_iter().map(|row| row.index).collect();
            return Ok(encoded_reply(style.stream(items, order)));
        };
        let (filtered_count, page_count) = (rows.len(), rows.len().div_ceil(size));
        if page > page_count.max(1) {
            let reason =
                format!("Page out of range, page: {page} page size: {size}, len: {filtered_count}");
            return Err(ApiError::new(
                StatusCode::BAD_REQUEST,
                "page_out_of_range",
                reason,
            ));
        }
        let shown = select(&mut rows, (page - 1) * size..page * size, order);
        let shown = Vec::from_iter(shown.iter().map(|row| row.index));
        let mut text = br#"{"items":["#.to_vec();
        let item_count = style.write_all(&items, &shown, &mut text).await;
        close(&mut text, b']');
        text.extend(
            format!(
                ",\"page\":{page},\"page_size\":{size},\"page_count\":{page_count},\
                 \"item_count\":{item_count},\"filtered_count\":{filtered_count},\
                 \"total_count\":{total_count}}}"
            )
            .bytes(),
        );
        Ok(encoded_reply(text))
    }
}

/// The rows that a full sort would put at `places`, found in linear time.
fn select(
    rows: &mut [Row],
    places: Range<usize>,
    order: impl Fn(&Row, &Row) -> Ordering,
) -> &[Row] {
    let end = places.end.min(rows.len());
    if end < rows.len() {
        rows.select_nth_unstable_by(end, &order);
    }
    if places.start > 0 {
        rows[..end].select_nth_unstable_by(places.start, &order);
    }
    let selected = &mut rows[places.start..end];
    selected.sort_unstable_by(order);
    selected
}

impl Style {
    /// Appends the items at these places, each with a comma after it. Returns how many still exist.
    async fn write_all(&self, items: &[impl Item], order: &[usize], text: &mut Vec<u8>) -> usize {
        let mut count = 0;
        let visited = self.api.for_each(order, |broker, &index| {
            let describe = |out: &mut Fields<'_>| items[index].describe(broker, self, out);
            count += usize::from(Fields::write(&self.columns, text, describe));
        });
        visited.await;
        count
    }

    async fn rows(&self, items: &[impl Item], sort: Option<&Columns>) -> (Vec<Row>, String) {
        let (mut rows, mut texts) = (Vec::with_capacity(items.len()), String::new());
        let mut indexes = 0..;
        let mut keep = |text: &str| {
            texts.push_str(text);
            texts.len() - text.len()..texts.len()
        };
        let mut runs = items.chunks(ROWS_PER_STEP);
        let visited = self.api.in_slices(|broker| {
            for (item, index) in runs.next().into_iter().flatten().zip(&mut indexes) {
                let pick = |column| Fields::pick(column, |out| item.describe(broker, self, out));
                let value = sort.map(pick).unwrap_or_default();
                rows.extend(item.names(broker).map(|(vhost, name)| Row {
                    index,
                    vhost: keep(vhost),
                    name: keep(&name),
                    value,
                }));
            }
            runs.len() > 0
        });
        visited.await;
        (rows, texts)
    }

    /// A JSON array. Each piece is made when the client is ready for it.
    fn stream(self, items: Vec<impl Item>, order: Vec<usize>) -> Body {
        let start = (self, items, order, Some(0), false);
        Body::from_stream(stream::unfold(start, async |state| {
            let (style, items, order, next, mut has_begun) = state;
            let end = order.len().min(next? + PAGE_SIZE_MAX);
            let mut piece = match (next?, has_begun) {
                (0, _) => vec![b'['],
                (_, has_begun) => Vec::from_iter(has_begun.then_some(b',')),
            };
            has_begun |= style
                .write_all(&items, &order[next?..end], &mut piece)
                .await
                > 0;
            piece.pop_if(|last| *last == b',');
            let next = (end < order.len()).then_some(end);
            piece.extend(next.is_none().then_some(b']'));
            let state = (style, items, order, next, has_begun);
            Some((Ok::<_, Infallible>(piece), state))
        }))
    }
}
