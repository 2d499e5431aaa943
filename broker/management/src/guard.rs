//! Who is asking: the login, and the refusal of other sites' pages.

use std::net::IpAddr;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, HOST, ORIGIN, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use warren_core::{Credentials, LoginError, Operator};
use warren_net::Peer;

use crate::api::Api;
use crate::error::{ApiError, Outcome};

/// The other end of an HTTP connection.
#[derive(Clone)]
pub(crate) enum Visitor {
    /// Someone who could open the socket in the data directory, with a copy of this end of it.
    Owner(Arc<OwnedFd>),
    Network(Peer),
}

/// Lets a request through to its route, with the [`Operator`] who made it.
pub(crate) async fn admit(
    State(api): State<Arc<Api>>,
    mut request: Request,
    next: Next,
) -> Response {
    let is_from_page = request.headers().contains_key("x-requested-with");
    let operator = match request.extensions().get() {
        Some(Visitor::Owner(_)) => Ok(Operator::owner()),
        Some(Visitor::Network(peer)) => log_in(&api, peer, request.headers()),
        None => unreachable!("the server marks every request"),
    };
    let mut response = match operator {
        Ok(operator) => {
            let change = describe_change(&operator, &request);
            request.extensions_mut().insert(operator);
            let response = next.run(request).await;
            if let Some(change) = change.filter(|_| response.status().is_success()) {
                tracing::info!("{change}");
            }
            response
        }
        Err(refusal) => refusal.into_response(),
    };
    let is_challenge = response.status() == StatusCode::UNAUTHORIZED && !is_from_page;
    let headers = response.headers_mut();
    if is_challenge {
        let challenge = HeaderValue::from_static("Basic realm=\"Warren\", charset=\"UTF-8\"");
        headers.insert(WWW_AUTHENTICATE, challenge);
    }
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// What the log says of a request that changes more than single messages. Secrets are in bodies,
/// and a path holds no control character.
fn describe_change(operator: &Operator, request: &Request) -> Option<String> {
    let (method, path) = (request.method(), request.uri().path());
    let is_about_messages = ["/publish", "/get", "/browse"]
        .iter()
        .any(|it| path.ends_with(it));
    if method.is_safe() || (method == Method::POST && is_about_messages) {
        return None;
    }
    Some(match operator.user() {
        Some(user) => format!("{method} /api{path} by user {user:?}"),
        None => format!("{method} /api{path} through ctl.sock"),
    })
}

fn log_in(api: &Api, peer: &Peer, headers: &HeaderMap) -> Outcome<Operator> {
    if is_from_another_site(headers) {
        let reason = "requests from the pages of other sites are refused";
        return Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", reason));
    }
    let decoded = basic_credentials(headers).unwrap_or_default();
    let mut parts = decoded.splitn(2, |&byte| byte == b':');
    let (Some(Ok(user)), Some(password)) = (parts.next().map(str::from_utf8), parts.next()) else {
        return Err(ApiError::not_authorised("Not_Authorized"));
    };
    let is_loopback = peer.is_loopback() && names_this_machine(api, headers);
    let claim = Credentials::Password { user, password };
    let outcome = api.with(|broker| broker.log_in_operator(claim, is_loopback));
    outcome.map_err(|cause| {
        tracing::warn!(peer = %peer.address, "refused an HTTP login: {cause}");
        ApiError::not_authorised(match cause {
            LoginError::InvalidCredentials(_) => "Not_Authorized",
            LoginError::LoopbackOnly(_) => "User can only log in via localhost",
            LoginError::NotOperator(_) => "Not management user",
        })
    })
}

fn basic_credentials(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let decoded = BASE64_STANDARD.decode(token.trim()).ok();
    decoded.filter(|_| scheme.eq_ignore_ascii_case("basic"))
}

/// Browsers set both headers, and no page can. The first stays right behind a proxy that changes
/// `Host`, but is sent only to HTTPS and to localhost.
fn is_from_another_site(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    headers.get(ORIGIN).is_some_and(|origin| {
        let authority = origin.to_str().ok().and_then(|it| it.split_once("://"));
        let pair = authority.zip(headers.get(HOST));
        !pair.is_some_and(|((_, ours), host)| host.as_bytes().eq_ignore_ascii_case(ours.as_bytes()))
    })
}

/// A site can point its own name at 127.0.0.1. Its pages then have the API's origin, and know the
/// password of `guest`. Their requests still carry that name.
fn names_this_machine(api: &Api, headers: &HeaderMap) -> bool {
    headers.get(HOST).is_none_or(|host| {
        Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
            let name = authority.host().trim_matches(['[', ']']);
            let is_named = |own: &str| name.eq_ignore_ascii_case(own);
            name.parse::<IpAddr>().is_ok() || is_named("localhost") || is_named(&api.machine)
        })
    })
}
