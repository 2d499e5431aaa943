//! The `management.*` and `prometheus.*` settings: where HTTP is served.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::config::{Listener, TlsOptions};
use crate::file::ConfigError;
use crate::setting::Setting;
use crate::tls::TlsDraft;

const MANAGEMENT_PORT: u16 = 15672;
const MANAGEMENT_TLS_PORT: u16 = 15671;
const PROMETHEUS_PORT: u16 = 15692;

/// Where the HTTP API, the web UI and the metrics are served.
#[derive(Clone, Debug, PartialEq)]
pub struct HttpOptions {
    /// For the API and the UI.
    pub management: Vec<Listener>,
    /// Present exactly when one of those uses TLS.
    pub tls: Option<TlsOptions>,
    /// For the metrics.
    pub prometheus: Vec<Listener>,
    /// Whether `/metrics` has each object's figures, in place of totals.
    pub has_per_object_metrics: bool,
    /// Whether messages are counted for each pair of a channel, an exchange and a queue.
    pub has_detailed_rates: bool,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self {
            management: PortDraft::default().listeners(MANAGEMENT_PORT, false),
            tls: None,
            prometheus: Vec::new(),
            has_per_object_metrics: false,
            has_detailed_rates: false,
        }
    }
}

#[derive(Default)]
pub(crate) struct PortDraft<'a> {
    address: Option<IpAddr>,
    port: Option<u16>,
    /// A line that turns the listener on.
    setting: Option<&'a Setting<'a>>,
}

impl<'a> PortDraft<'a> {
    pub(crate) fn set_address(&mut self, setting: &'a Setting<'a>) -> Result<(), ConfigError> {
        let address = setting.value.parse();
        self.address = Some(address.map_err(|_| setting.expected("an IP address"))?);
        self.setting = Some(setting);
        Ok(())
    }

    pub(crate) fn set_port(&mut self, setting: &'a Setting<'a>) -> Result<(), ConfigError> {
        self.port = Some(setting.number(0..=u16::MAX)?);
        self.setting = Some(setting);
        Ok(())
    }

    fn listeners(&self, usual_port: u16, tls: bool) -> Vec<Listener> {
        let port = self.port.unwrap_or(usual_port);
        let listener = |address, optional| Listener {
            address: SocketAddr::new(address, port),
            tls,
            optional,
        };
        let first = listener(self.address.unwrap_or(Ipv4Addr::LOCALHOST.into()), false);
        // Clients differ in which family they try for `localhost`.
        let second = (self.address.is_none() && port != 0)
            .then(|| listener(Ipv6Addr::LOCALHOST.into(), true));
        std::iter::once(first).chain(second).collect()
    }
}

#[derive(Default)]
pub(crate) struct HttpDraft<'a> {
    pub(crate) plain: PortDraft<'a>,
    pub(crate) secure: PortDraft<'a>,
    pub(crate) tls: TlsDraft<'a>,
    /// A line that says how TLS is to be spoken.
    pub(crate) tls_detail: Option<&'a Setting<'a>>,
    pub(crate) prometheus: PortDraft<'a>,
    pub(crate) has_per_object_metrics: bool,
    pub(crate) has_detailed_rates: bool,
}

impl HttpDraft<'_> {
    pub(crate) fn finish(&self, notices: &mut Vec<String>) -> Result<HttpOptions, ConfigError> {
        let mut options = HttpOptions {
            management: Vec::new(),
            has_per_object_metrics: self.has_per_object_metrics,
            has_detailed_rates: self.has_detailed_rates,
            ..HttpOptions::default()
        };
        let secure = self.secure.setting.or(self.tls_detail);
        // As in RabbitMQ, whoever asks for TLS alone gets nothing in the clear.
        if self.plain.setting.is_some() || secure.is_none() {
            options.management = self.plain.listeners(MANAGEMENT_PORT, false);
        }
        if let Some(setting) = secure {
            options.tls = Some(self.tls.finish("management.ssl", setting, notices)?);
            (options.management).extend(self.secure.listeners(MANAGEMENT_TLS_PORT, true));
        }
        if self.prometheus.setting.is_some() {
            options.prometheus = self.prometheus.listeners(PROMETHEUS_PORT, false);
        }
        Ok(options)
    }
}
