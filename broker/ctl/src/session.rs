//! What every verb works with: the broker, the vhost and the output.

use std::cell::Cell;
use std::io::{self, Write};
use std::time::Duration;

use hyper::{Method, StatusCode};
use serde_json::Value as Json;

use crate::Options;
use crate::client::{Client, Request};
use crate::endpoint::Endpoint;
use crate::error::{Failure, Missing, Outcome};
use crate::output::Output;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);

pub(crate) struct Session {
    pub(crate) client: Client,
    pub(crate) output: Output,
    /// As the command line gives it.
    pub(crate) timeout: Option<Duration>,
    vhost: Option<String>,
    is_vhost_used: Cell<bool>,
    /// The name that the broker must have, until that has been checked.
    expected_node: Cell<Option<String>>,
}

impl Session {
    pub(crate) fn new(options: Options) -> Outcome<Self> {
        let endpoint = Endpoint::choose(options.data_dir, options.url)?;
        let timeout = (options.timeout).map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Self {
            client: Client::new(endpoint, timeout.unwrap_or(ANSWER_TIMEOUT))?,
            output: Output::new(
                options.formatter,
                options.quiet || options.silent,
                !(options.silent || options.no_table_headers),
            ),
            timeout,
            vhost: options.vhost,
            is_vhost_used: Cell::new(false),
            expected_node: Cell::new(options.node),
        })
    }

    /// Ends a verb that succeeded.
    pub(crate) fn finish(self) -> Outcome {
        // rabbitmqctl lets any verb have it, so it cannot be an error.
        if self.vhost.is_some() && !self.is_vhost_used.get() {
            writeln!(io::stderr(), "Warning: --vhost means nothing to this verb")?;
        }
        self.output.finish()
    }

    pub(crate) fn vhost(&self) -> &str {
        self.given_vhost().unwrap_or("/")
    }

    /// For verbs that span all vhosts unless one is named.
    pub(crate) fn given_vhost(&self) -> Option<&str> {
        self.is_vhost_used.set(true);
        self.vhost.as_deref()
    }

    pub(crate) fn node_name(&self) -> Outcome<String> {
        let request = Request::new(Method::GET, &["overview"]).query("columns", "node");
        let name = self.call(request)?["node"].as_str().map(str::to_owned);
        name.ok_or_else(|| self.client.not_api())
    }

    pub(crate) fn user(&self, name: &str) -> Outcome<Json> {
        self.get(&["users", name])
            .or_missing(Failure::NoUser(name.to_owned()))
    }

    pub(crate) fn get(&self, path: &[&str]) -> Outcome<Json> {
        self.call(Request::new(Method::GET, path))
    }

    /// Fetches only the `fields` of each item.
    pub(crate) fn list(&self, path: &[&str], fields: &[&str]) -> Outcome<Vec<Json>> {
        let request = Request::new(Method::GET, path).query("columns", &fields.join(","));
        match self.call(request)? {
            Json::Array(items) => Ok(items),
            _ => Err(self.client.not_api()),
        }
    }

    pub(crate) fn put(&self, path: &[&str], body: Json) -> Outcome {
        self.call(Request::new(Method::PUT, path).body(body.to_string()))
            .map(drop)
    }

    pub(crate) fn post(&self, path: &[&str], body: &Json) -> Outcome<Json> {
        self.call(Request::new(Method::POST, path).body(body.to_string()))
    }

    pub(crate) fn delete(&self, path: &[&str]) -> Outcome {
        self.call(Request::new(Method::DELETE, path)).map(drop)
    }

    pub(crate) fn call(&self, request: Request) -> Outcome<Json> {
        self.check_node()?;
        self.client.call(request).map_err(|it| self.explain(it))
    }

    fn check_node(&self) -> Outcome {
        let Some(expected) = self.expected_node.take() else {
            return Ok(());
        };
        match self.node_name() {
            Ok(name) if name == expected => Ok(()),
            Ok(name) => Err(Failure::Usage(format!(
                "this broker is {name}, not {expected}; reach another with --url or --data-dir"
            ))),
            Err(failure) => {
                self.expected_node.set(Some(expected));
                Err(failure)
            }
        }
    }

    /// The API answers alike for a missing vhost and for a missing object in one.
    fn explain(&self, failure: Failure) -> Failure {
        let suspect = [StatusCode::NOT_FOUND, StatusCode::BAD_REQUEST];
        if self.is_vhost_used.get() && suspect.iter().any(|&it| failure.has_status(it)) {
            let path = ["vhosts", self.vhost()];
            if let Ok(None) = self
                .client
                .call(Request::new(Method::GET, &path))
                .optional()
            {
                return Failure::NoVhost(self.vhost().to_owned());
            }
        }
        failure
    }
}
