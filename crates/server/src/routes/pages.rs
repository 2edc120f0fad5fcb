//! The web pages, and signing in to them with a token.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use sledger_protocol::SMALL_BODY;
use sledger_slurm::moment::Clock;
use sledger_web::{ASSETS, Address, Answer, PAGES, Visit};

use super::answer::through_gate;
use super::{Shared, guard};
use crate::identity::{Identity, Proof};
use crate::refusal::{Refusal, Result};
use crate::{Server, blocking, limits, now};

const COOKIE: &str = "sledger";

/// Only our own files, and nothing inline, so that even text which slipped through could not run.
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; form-action 'self'; \
                      base-uri 'none'; frame-ancestors 'none'";

pub fn router(server: &Arc<Server>) -> Router<Arc<Server>> {
    let paths = || PAGES.into_iter().map(|page| format!("/{page}"));
    let pages = paths().fold(Router::new(), |router, path| router.route(&path, get(page)));
    let pages = pages.route_layer(middleware::from_fn_with_state(Arc::clone(server), guard));
    let pages = paths()
        .fold(pages.route_layer(middleware::from_fn(for_browsers)), |router, path| router.route(&path, post(sign_in)));
    ASSETS.into_iter().fold(pages, |router, (name, kind, content)| {
        let headers = [(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=300")];
        router.route(&format!("/{name}"), get(async move || (headers, content)))
    })
}

fn address(uri: &Uri) -> Address {
    let page = PAGES.into_iter().find(|page| uri.path().strip_prefix('/') == Some(page));
    Address::new(page.unwrap_or_default(), uri.query().unwrap_or_default())
}

fn token_in_cookie(headers: &HeaderMap) -> Option<&str> {
    let mut cookies =
        headers.get_all(header::COOKIE).iter().filter_map(|all| all.to_str().ok()).flat_map(|all| all.split(';'));
    cookies.find_map(|cookie| cookie.trim().strip_prefix(COOKIE)?.strip_prefix('='))
}

/// A cookie stands for a token here and on no other route, so a page elsewhere cannot make a browser change anything.
async fn for_browsers(mut request: Request, next: Next) -> Response {
    let shown =
        token_in_cookie(request.headers()).and_then(|token| HeaderValue::try_from(format!("Bearer {token}")).ok());
    let (wanted, had_token) = (address(request.uri()), shown.is_some());
    if let Some(shown) = shown {
        request.headers_mut().entry(header::AUTHORIZATION).or_insert(shown);
    }
    let mut response = next.run(request).await;
    if response.status() == StatusCode::UNAUTHORIZED {
        let cause = had_token.then_some("that token is not one of this server's, or it has expired");
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
        response.headers_mut().remove(header::CONTENT_LENGTH);
        *response.body_mut() = sledger_web::sign_in(&wanted, cause).into();
    }
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    response.headers_mut().insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    response
}

/// It only keeps the token, and the page that follows checks it. An empty one signs out.
async fn sign_in(State(server): Shared, uri: Uri, headers: HeaderMap, body: Body) -> Result<Response> {
    let form = limits::read(body, SMALL_BODY).await?;
    if headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin") {
        return Err(Refusal::forbidden("sign in from this server's own page"));
    }
    let typed =
        form_urlencoded::parse(&form).find(|(key, _)| key == "token").map(|(_, token)| token).unwrap_or_default();
    let token: String =
        typed.trim().chars().map(|each| if each.is_ascii_alphanumeric() { each } else { '_' }).take(200).collect();
    let is_secure = server.settings.certificate.is_some()
        || headers.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let life = if token.is_empty() { 0 } else { 30 * 86_400 };
    let cookie =
        format!("{COOKIE}={token}; Max-Age={life}; HttpOnly; SameSite=Lax{}", if is_secure { "; Secure" } else { "" });
    Ok(([(header::SET_COOKIE, cookie)], Redirect::to(&address(&uri).to_string())).into_response())
}

async fn page(
    State(server): Shared,
    Extension(caller): Extension<Identity>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response> {
    let may_sign_out = caller.proof == Proof::Token && token_in_cookie(&headers).is_some();
    let answer = blocking(move || {
        through_gate(&server, &caller, |gate| {
            let visit = Visit {
                address: address(&uri),
                clock: Clock { now: now(), zone: jiff::tz::TimeZone::system() },
                viewer: caller.name(),
                sees_all: gate.sees_all_jobs(),
                may_sign_out,
                warning: server.feed.warning(),
            };
            Ok(sledger_web::answer(&visit, gate)?)
        })
    });
    Ok(match answer.await? {
        Answer::Page(page) => Html(page).into_response(),
        Answer::NotFound(page) => (StatusCode::NOT_FOUND, Html(page)).into_response(),
        Answer::BadRequest(page) => (StatusCode::BAD_REQUEST, Html(page)).into_response(),
        Answer::Csv(rows) => {
            ([(header::CONTENT_TYPE, "text/csv; charset=utf-8"), (header::CONTENT_DISPOSITION, "attachment")], rows)
                .into_response()
        }
    })
}
