//! Decides who an HTTP request is from, and refuses one that a page of another origin has made.
//!
//! A browser says where a request comes from. A page can also have its own name point at the node,
//! and then is the same origin; so a port with no login answers only to names that it knows. With a
//! login that page gains nothing, since a browser keeps a password for the origin that it was given to.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::Request;
use axum::http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use parking_lot::Mutex;

use super::Site;
use super::problem::Problem;
use crate::access::{Caller, FAILURE_DELAY, Proof, WRONG_PASSWORD};
use crate::node::Node;

const BASIC: &str = "HTTP Basic";
const CONFINEMENT: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// One connection.
pub(super) struct Visit {
    site: Arc<Site>,
    host: IpAddr,
    subject: Option<String>,
    /// Whose login the audit log has last been told of.
    last_user: Mutex<Option<Arc<str>>>,
}

impl Visit {
    pub fn new(site: Arc<Site>, host: IpAddr, subject: Option<String>) -> Visit {
        Visit { site, host, subject, last_user: Mutex::default() }
    }

    pub fn node(&self) -> Option<Arc<Node>> {
        self.site.node.lock().upgrade()
    }

    async fn identify(&self, node: Arc<Node>, headers: &HeaderMap) -> Result<Caller, Problem> {
        let port = &self.site.port;
        let (proof, by) = if port.security.has_password() {
            let unknown = |why| Problem::new(StatusCode::UNAUTHORIZED, why);
            let (user, password) =
                basic(headers).ok_or(unknown("log in with a user and a password"))?;
            if !node.is_password_of(&user, password.as_bytes(), self.host).await {
                node.note_failed_login(self.host, BASIC, Some(&user), WRONG_PASSWORD);
                tokio::time::sleep(FAILURE_DELAY).await;
                return Err(unknown(WRONG_PASSWORD));
            }
            (Proof::Password(user), BASIC)
        } else {
            (self.subject.clone().map_or(Proof::None, Proof::Certificate), "HTTP certificate")
        };
        let caller = Caller::new(node, port, self.host, proof);
        let is_new =
            self.last_user.lock().replace(caller.user.clone()).as_ref() != Some(&caller.user);
        if is_new && port.security.has_login() {
            caller.note_login(by);
        }
        Ok(caller)
    }

    fn check_origin(&self, request: &Request) -> Result<(), Problem> {
        let (headers, refuse) = (request.headers(), |why| Problem::new(StatusCode::FORBIDDEN, why));
        let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        let host = text("host").unwrap_or_default();
        if !self.site.port.security.has_login() && !self.goes_by(host) {
            return Err(refuse(
                "this node does not go by that name; use its address, or add --http-host",
            ));
        }
        // A link may lead to the console from anywhere, and tells the page that has it nothing.
        let is_link = request.uri().path() == "/" && text("sec-fetch-dest") == Some("document");
        let is_own_origin =
            |origin: &str| origin.split_once("://").is_some_and(|(_, it)| it == host);
        let is_foreign = match text("sec-fetch-site") {
            Some(site) => !matches!(site, "same-origin" | "none") && !is_link,
            None => !text("origin").is_none_or(is_own_origin),
        };
        if is_foreign { Err(refuse("a page of another origin cannot use this")) } else { Ok(()) }
    }

    fn goes_by(&self, authority: &str) -> bool {
        let name = match authority.strip_prefix('[') {
            Some(bracketed) => bracketed.split(']').next(),
            None => authority.split(':').next(),
        };
        let name = name.unwrap_or_default();
        let mut known = self.site.hosts.iter().map(String::as_str).chain(["localhost"]);
        // No browser leaves the name out, but a probe that speaks HTTP/1.0 may.
        authority.is_empty()
            || name.parse::<IpAddr>().is_ok()
            || known.any(|it| it.eq_ignore_ascii_case(name))
    }
}

fn basic(headers: &HeaderMap) -> Option<(String, String)> {
    let (scheme, encoded) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = String::from_utf8(STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some((user.to_owned(), password.to_owned()))
}

/// Lets a request through with its [`Caller`], or answers it.
pub(super) async fn admit(
    Extension(visit): Extension<Arc<Visit>>,
    mut request: Request,
    next: Next,
) -> Result<Response, Problem> {
    visit.check_origin(&request)?;
    let node = visit.node().ok_or(Problem::unavailable("the node is starting or stopping"))?;
    let caller = visit.identify(node, request.headers()).await?;
    request.extensions_mut().insert(Arc::new(caller));
    Ok(next.run(request).await)
}

/// Tells a browser to load nothing from elsewhere, to turn no text into markup, and to share nothing.
pub(super) async fn confine(mut response: Response) -> Response {
    for (name, value) in CONFINEMENT {
        response
            .headers_mut()
            .insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}
