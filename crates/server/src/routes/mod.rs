//! The routes, and what every request passes through. openapi.json describes them.

mod answer;
mod json;
mod metrics;
mod native;
pub mod pages;
mod shipments;

use std::sync::Arc;

use axum::body::HttpBody;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
pub use metrics::Counters;
use sledger_protocol::{Role, SMALL_BODY, WARNING_HEADER, route};

use crate::Server;
use crate::identity::{Peer, identify};
use crate::limits::{self, seats_for_a_query};
use crate::refusal::{Refusal, Result};

type Shared = State<Arc<Server>>;

pub fn router(server: &Arc<Server>) -> Router {
    Router::new()
        .route("/v1/jobs", get(json::jobs))
        .route("/v1/jobs/{id}", get(json::job))
        .route("/v1/usage", get(json::usage))
        .route("/v1/nodes", get(json::nodes))
        .route("/v1/status", get(json::status))
        .route("/metrics", get(metrics::metrics))
        .route(route::BACKUP, get(native::backup))
        .route(route::PAGES, post(native::pages))
        .route(route::DIGESTS, post(native::digests))
        .route(route::QUESTIONS, post(native::question))
        .route(route::BATCHES, post(native::batch))
        .route(route::SHIPMENTS, post(shipments::receive))
        .route_layer(middleware::from_fn_with_state(Arc::clone(server), guard))
        .merge(pages::router(server))
        .route("/health", get(async || "ok\n"))
        .route(
            "/openapi.json",
            get(async || ([(header::CONTENT_TYPE, json::JSON)], include_str!("../../openapi.json"))),
        )
        .fallback(async || Refusal::new(StatusCode::NOT_FOUND, "there is no such route: /openapi.json lists them"))
        .with_state(Arc::clone(server))
}

async fn admit(
    server: &Arc<Server>,
    peer: &Peer,
    mut request: Request,
    is_shipment: bool,
    next: Next,
) -> Result<Response> {
    if request.body().size_hint().exact().is_some_and(|size| size <= SMALL_BODY as u64) {
        *request.body_mut() = limits::read(std::mem::take(request.body_mut()), SMALL_BODY).await?.into();
    }
    let rate = server.settings.requests_a_second;
    let mut caller = match identify(server, peer, request.headers()).await {
        Ok(caller) => caller,
        Err(refusal) => return server.rates.admit(&peer.source, rate).and(Err(refusal)),
    };
    if !(is_shipment && caller.may_send_measurements()) {
        server.rates.admit(&caller.name(), rate)?;
        if is_shipment || caller.role == Role::Agent {
            return Err(Refusal::forbidden("only agents may send measurements, and they may do nothing else"));
        }
        caller.seats =
            Some(Arc::new(seats_for_a_query(&server.queries, &caller.name(), server.settings.queries_at_once)?));
    }
    request.extensions_mut().insert(caller);
    let mut response = next.run(request).await;
    if let Some(warning) = server.feed.warning().and_then(|warning| HeaderValue::try_from(warning).ok()) {
        response.headers_mut().insert(WARNING_HEADER, warning);
    }
    Ok(response)
}

async fn guard(
    State(server): Shared,
    Extension(peer): Extension<Arc<Peer>>,
    path: MatchedPath,
    request: Request,
    next: Next,
) -> Response {
    let began = std::time::Instant::now();
    let mut response = admit(&server, &peer, request, path.as_str() == route::SHIPMENTS, next).await.into_response();
    server.counters.note_request(path.as_str(), response.status(), began.elapsed());
    // Each caller gets their own answer, which no proxy may keep and no browser may take for a page.
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
