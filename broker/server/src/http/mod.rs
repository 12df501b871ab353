//! The HTTP side of a node: its health, its metrics, and the console with the JSON API under it.
//! It only reads. Every route is declared with its entry in the OpenAPI document, so none lacks one.

mod cluster;
mod guard;
mod letters;
mod pages;
mod problem;
mod records;
mod topics;

use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::{Extension, Router, middleware};
use futures_util::future::Abortable;
use hyper::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use utoipa::openapi::security::{Http as Scheme, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{InfoBuilder, OpenApiBuilder, SecurityRequirement};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use weirlog_cluster::Endpoint;

use self::guard::Visit;
use crate::Config;
use crate::admission::{Admission, Admitted};
use crate::node::Node;
use crate::ports::Port;

const MAX_CONNECTIONS: usize = 1024;
/// For TLS, for a request's head, and between requests.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 64 << 10;

/// A running HTTP server. It starts before its node, to say that the node is not ready.
pub(crate) struct Http {
    pub address: SocketAddr,
    site: Arc<Site>,
    task: JoinHandle<()>,
    stop: DropGuard,
}

/// What all its connections share.
struct Site {
    port: Arc<Port>,
    /// The names that it goes by.
    hosts: Vec<String>,
    /// The node, while that serves clients.
    node: Mutex<Weak<Node>>,
}

impl Http {
    pub fn start(port: Arc<Port>, config: &Config, endpoint: &Endpoint) -> Http {
        let advertised = endpoint.addresses.values().map(|address| address.host.clone());
        let hosts = advertised.chain(config.http_hosts.clone()).collect();
        let (address, stop) = (port.address, CancellationToken::new());
        let site = Arc::new(Site { port, hosts, node: Mutex::default() });
        let task = tokio::spawn(listen(site.clone(), stop.clone()));
        Http { address, site, task, stop: stop.drop_guard() }
    }

    pub fn open(&self, node: &Arc<Node>) {
        *self.site.node.lock() = Arc::downgrade(node);
    }

    pub fn close(&self) {
        *self.site.node.lock() = Weak::new();
    }

    /// Returns when no request has a hold on the node.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}

fn router() -> Router {
    let open =
        OpenApiRouter::new().routes(routes!(pages::health)).routes(routes!(pages::readiness));
    let guarded = OpenApiRouter::new()
        .routes(routes!(pages::console))
        .routes(routes!(pages::asset))
        .routes(routes!(pages::metrics))
        .routes(routes!(pages::openapi))
        .routes(routes!(cluster::session))
        .routes(routes!(cluster::nodes))
        .routes(routes!(cluster::groups))
        .routes(routes!(topics::list))
        .routes(routes!(topics::show))
        .routes(routes!(topics::versions))
        .routes(routes!(records::read))
        .routes(routes!(letters::count))
        .fallback(problem::no_route)
        .layer(middleware::from_fn(guard::admit));

    let info = InfoBuilder::new().title("Weirlog").version(env!("CARGO_PKG_VERSION"));
    let either = [SecurityRequirement::new("password", [""; 0]), SecurityRequirement::default()];
    let document = OpenApiBuilder::new().info(info).security(Some(either)).build();
    let (router, mut document) =
        OpenApiRouter::with_openapi(document).merge(open).merge(guarded).split_for_parts();
    let basic = SecurityScheme::Http(Scheme::new(HttpAuthScheme::Basic));
    document.components.get_or_insert_default().add_security_scheme("password", basic);
    router.layer(Extension(Arc::new(document))).layer(middleware::map_response(guard::confine))
}

async fn listen(site: Arc<Site>, stop: CancellationToken) {
    // No connection settles, so when the port is full the oldest goes. A client just opens another.
    let (admission, router) = (Admission::new(MAX_CONNECTIONS, usize::MAX), router());
    let mut connections = JoinSet::new();
    while let Some(next) = stop.run_until_cancelled(admission.next(&site.port.listener)).await {
        while connections.try_join_next().is_some() {}
        if let Ok(Admitted { socket, place, eviction }) = next {
            let serving = serve(site.clone(), router.clone(), socket, place.peer);
            connections.spawn(Abortable::new(async move { (serving.await, place).0 }, eviction));
        }
    }
    connections.shutdown().await;
}

async fn serve(site: Arc<Site>, router: Router, socket: TcpStream, peer: SocketAddr) {
    let (stream, subject) = match timeout(PATIENCE, site.port.secure(socket)).await {
        Ok(Ok(secured)) => secured,
        Ok(Err(error)) => {
            let node = site.node.lock().upgrade();
            return node.iter().for_each(|node| node.note_failed_handshake(peer.ip(), &error));
        }
        Err(_) => return,
    };
    let visit = Arc::new(Visit::new(site, peer.ip(), subject));
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(visit.clone());
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEAD_BYTES);
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
}
