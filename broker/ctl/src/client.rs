//! One request and its answer.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Method, StatusCode};
use hyper_util::rt::TokioIo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;
use tokio::runtime::{Builder, Runtime};

use crate::endpoint::Endpoint;
use crate::error::{Failure, Outcome};

/// Dots are encoded too, or a proxy might take a queue called `..` for a step up.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

pub(crate) struct Request<'a> {
    method: Method,
    segments: &'a [&'a str],
    query: Vec<String>,
    reason: Option<&'a str>,
    body: Bytes,
    awaits_hang_up: bool,
}

impl<'a> Request<'a> {
    /// `segments` is the path below `/api`, with names as they are.
    pub(crate) fn new(method: Method, segments: &'a [&'a str]) -> Self {
        Self {
            method,
            segments,
            query: Vec::new(),
            reason: None,
            body: Bytes::new(),
            awaits_hang_up: false,
        }
    }

    /// Both must need no encoding.
    pub(crate) fn query(mut self, name: &str, value: &str) -> Self {
        self.query.push(format!("{name}={value}"));
        self
    }

    pub(crate) fn reason(mut self, reason: &'a str) -> Self {
        self.reason = Some(reason);
        self
    }

    pub(crate) fn body(mut self, json: impl Into<Bytes>) -> Self {
        self.body = json.into();
        self
    }

    /// Has a request that succeeds last until the broker has closed its connection.
    pub(crate) fn await_hang_up(mut self, awaits: bool) -> Self {
        self.awaits_hang_up = awaits;
        self
    }

    fn build(self, endpoint: &Endpoint) -> Outcome<hyper::Request<Full<Bytes>>> {
        // Without its last name, a path would mean something else.
        if self.segments.contains(&"") {
            return Err(Failure::Usage("a name cannot be empty".into()));
        }
        let encode = |name: &&str| format!("/{}", utf8_percent_encode(name, RESERVED));
        let mut path: String = self.segments.iter().map(encode).collect();
        if !self.query.is_empty() {
            path = format!("{path}?{}", self.query.join("&"));
        }
        let mut request = endpoint.start_request(&path).method(self.method);
        request = request.header("content-type", "application/json");
        if let Some(reason) = self.reason {
            request = request.header("x-reason", reason.replace(char::is_control, " "));
        }
        let unsendable = |cause| Failure::Usage(format!("cannot send these arguments: {cause}"));
        request.body(Full::new(self.body)).map_err(unsendable)
    }
}

pub(crate) struct Client {
    pub(crate) endpoint: Endpoint,
    pub(crate) runtime: Runtime,
    pub(crate) timeout: Duration,
}

impl Client {
    pub(crate) fn new(endpoint: Endpoint, timeout: Duration) -> Outcome<Self> {
        Ok(Self {
            endpoint,
            runtime: Builder::new_current_thread().enable_all().build()?,
            timeout,
        })
    }

    /// An empty answer is null.
    pub(crate) fn call(&self, request: Request) -> Outcome<Json> {
        let awaits_hang_up = request.awaits_hang_up;
        let exchange = self.exchange(request.build(&self.endpoint)?, awaits_hang_up);
        let timed = async { tokio::time::timeout(self.timeout, exchange).await };
        let (status, body) = (self.runtime.block_on(timed))
            .map_err(|_| self.timed_out(self.timeout))?
            .map_err(|cause| self.endpoint.unreachable(cause))?;
        if status.is_success() && body.is_empty() {
            return Ok(Json::Null);
        } else if status.is_success() {
            return serde_json::from_slice(&body).map_err(|_| self.not_api());
        }
        let answer: Json = serde_json::from_slice(&body).unwrap_or_default();
        let reason = match (status, answer["reason"].as_str().map(str::trim)) {
            (StatusCode::UNAUTHORIZED, Some(reason)) => format!("access refused: {reason}"),
            (_, Some(reason)) => reason.replace("\n\n", ": "),
            (_, None) => format!("{} answered {status}", self.endpoint),
        };
        Err(Failure::Refused { status, reason })
    }

    pub(crate) fn not_api(&self) -> Failure {
        Failure::NotApi(self.endpoint.to_string())
    }

    pub(crate) fn timed_out(&self, timeout: Duration) -> Failure {
        Failure::Timeout {
            place: self.endpoint.to_string(),
            seconds: timeout.as_secs(),
        }
    }

    /// Each request has a connection of its own, so none is ever sent twice or into a stale one.
    async fn exchange(
        &self,
        request: hyper::Request<Full<Bytes>>,
        awaits_hang_up: bool,
    ) -> io::Result<(StatusCode, Bytes)> {
        let stream = TokioIo::new(self.endpoint.connect().await?);
        let talk = async {
            let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
            let connection = tokio::spawn(connection);
            let (head, body) = sender.send_request(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            if awaits_hang_up && head.status.is_success() {
                // It is over however it ends.
                let _ = connection.await;
            }
            hyper::Result::Ok((head.status, body))
        };
        talk.await.map_err(io::Error::other)
    }
}
