//! The parts of a request: its operator, the names in its path, its query and its body.

use std::str::FromStr;
use std::sync::Arc;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, RawPathParams, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri};
use bytes::Bytes;
use serde_json::{Value as Json, json};
use warren_config::Entry;
use warren_core::Operator;

use crate::api::Api;
use crate::error::{ApiError, Outcome};

const BODY_BYTES_MAX: usize = 16 << 20;
/// For a message or for definitions.
pub(crate) const BULK_BODY_BYTES_MAX: usize = 256 << 20;
/// The default exchange's own name is empty, which a path cannot hold.
pub(crate) const DEFAULT_EXCHANGE: &str = "amq.default";

/// A request by an operator who has been found to have the role `R`.
pub(crate) struct Call<R = Operator> {
    pub api: Arc<Api>,
    pub by: R,
    pub query: Query,
    names: RawPathParams,
}

impl<R> FromRequestParts<Arc<Api>> for Call<R>
where
    R: TryFrom<Operator, Error: Into<ApiError>> + Send,
{
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Arc<Api>) -> Outcome<Self> {
        let operator = parts.extensions.remove().expect("the guard comes first");
        let by = R::try_from(operator).map_err(Into::into)?;
        let names = RawPathParams::from_request_parts(parts, api).await;
        Ok(Self {
            api: Arc::clone(api),
            by,
            query: Query::of(&parts.uri),
            names: names.map_err(ApiError::bad_request)?,
        })
    }
}

impl<R> Call<R> {
    /// A name that is in some of a handler's paths.
    pub fn optional(&self, key: &str) -> Option<&str> {
        self.names.iter().find(|it| it.0 == key).map(|it| it.1)
    }

    pub fn name(&self, key: &str) -> &str {
        self.optional(key).expect("the route's path has the name")
    }

    pub fn vhost(&self) -> &str {
        self.name("vhost")
    }

    pub fn exchange(&self, key: &str) -> &str {
        match self.name(key) {
            DEFAULT_EXCHANGE => "",
            name => name,
        }
    }

    /// The body with the names from the path, which makes it an entry of a definitions file.
    pub fn complete(&self, Input(mut body): Input) -> Json {
        for (key, name) in &self.names {
            body[key] = name.into();
        }
        body
    }
}

pub(crate) struct Query(Vec<(String, String)>);

impl Query {
    pub fn of(uri: &Uri) -> Self {
        let pairs = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
        Self(pairs.into_owned().collect())
    }

    pub fn all<'a>(&'a self, key: &str) -> impl Iterator<Item = &'a str> {
        let given = self
            .0
            .iter()
            .filter(move |it| it.0 == key && !it.1.is_empty());
        given.map(|it| &it.1[..])
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).next()
    }

    pub fn flag(&self, key: &str) -> Outcome<bool> {
        Ok(self.parsed(key, "true or false")?.unwrap_or(false))
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Outcome<Option<T>> {
        self.parsed(key, "a whole number")
    }

    fn parsed<T: FromStr>(&self, key: &str, expected: &str) -> Outcome<Option<T>> {
        let parsed = self.get(key).map(|text| text.to_ascii_lowercase().parse());
        let refusal = |_| ApiError::bad_request(format!("{key} must be {expected}"));
        parsed.transpose().map_err(refusal)
    }
}

/// A body that is a JSON object. An empty one has no fields.
pub(crate) struct Input(pub Json);

impl<S: Sync> FromRequest<S> for Input {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Outcome<Self> {
        Self::parse(&read_body(request.into_body(), BODY_BYTES_MAX).await?)
    }
}

impl Input {
    pub fn parse(bytes: &[u8]) -> Outcome<Self> {
        if bytes.trim_ascii().is_empty() {
            return Ok(Self(json!({})));
        }
        match serde_json::from_slice(bytes) {
            Ok(object @ Json::Object(_)) => Ok(Self(object)),
            Ok(_) => Err(ApiError::bad_request("the body must be a JSON object")),
            Err(cause) => Err(ApiError::bad_request(format!("invalid JSON: {cause}"))),
        }
    }

    /// Gives a field a value if it has none, and has not been misspelt.
    pub fn or(mut self, field: &str, value: impl Into<Json>) -> Outcome<Self> {
        if self.entry(&[field])?.get(field).is_none() {
            self.0[field] = value.into();
        }
        Ok(self)
    }

    /// In a definitions file RabbitMQ takes a queue or an exchange to be durable, and here not.
    pub fn transient_unless_said(self) -> Outcome<Self> {
        self.or("durable", false)
    }

    pub fn entry(&self, fields: &[&str]) -> Outcome<Entry<'_>> {
        Ok(Entry::new(&self.0, fields)?)
    }
}

pub(crate) async fn read_body(body: Body, bytes_max: usize) -> Outcome<Bytes> {
    let too_large = || {
        let reason = format!("the body is cut short, or larger than {bytes_max} bytes");
        ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", reason)
    };
    if body.size_hint().lower() > bytes_max as u64 {
        return Err(too_large());
    }
    let read = axum::body::to_bytes(body, bytes_max).await;
    read.map_err(|_| too_large())
}
