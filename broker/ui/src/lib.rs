//! Serves the web UI: static files that reach the broker only through its HTTP API.
//!
//! The files in `dist/` are built from `web/` and committed, so that this crate needs no Node.

use axum::Router;
use axum::extract::Path;
use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use base64::prelude::{BASE64_STANDARD, Engine};
use rust_embed::Embed;

#[derive(Embed)]
#[folder = "dist"]
struct Bundle;

/// Only our own files run, no string becomes markup, and no other page may frame this one.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

const COMMON_HEADERS: [(HeaderName, &str); 5] = [
    (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
    (header::X_FRAME_OPTIONS, "DENY"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    // A browser checks its copy on every load, so an upgrade never leaves it with an old script.
    (header::CACHE_CONTROL, "no-cache"),
];

/// The routes for the page at `/` and its files under `/assets/`. They need no login.
pub fn router() -> Router {
    let page = async |request: HeaderMap| respond("index.html", &request);
    let asset = async |Path(name): Path<String>, request: HeaderMap| respond(&name, &request);
    Router::new()
        .route("/", get(page))
        .route("/assets/{name}", get(asset))
}

fn respond(name: &str, request: &HeaderMap) -> Response {
    let Some(file) = Bundle::get(name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let digest = BASE64_STANDARD.encode(file.metadata.sha256_hash());
    let tag = format!("\"{digest}\"");
    let cached = request.get(header::IF_NONE_MATCH);
    let unchanged = cached.is_some_and(|cached| *cached == tag);
    let tag = [(header::ETAG, tag)];
    if unchanged {
        return (StatusCode::NOT_MODIFIED, COMMON_HEADERS, tag).into_response();
    }
    let content_type = [(header::CONTENT_TYPE, file.metadata.mimetype())];
    (COMMON_HEADERS, tag, content_type, file.data).into_response()
}
