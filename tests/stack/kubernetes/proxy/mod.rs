//! A proxy between spotdrain and the API server that fails on request.
//!
//! ```ignore
//! let proxy = stack.proxy();
//! proxy.on("POST", "/pods/web/eviction").times(2).fail(500, "InternalError", "etcd is away");
//! let cordon = proxy.on("PATCH", "/nodes/a").hold_after();
//! cordon.reached().await; // The API server has done it; spotdrain has no answer yet.
//! spotdrain.kill();
//! cordon.lift();
//! ```
//!
//! It speaks plain HTTP, over which Go clients send no token. Cluster API, which shares the
//! kubeconfig Secret, is told apart by that, and passes as the administrator with no faults.

mod faults;
mod watches;

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::Response;
use http::header::{AUTHORIZATION, HOST};
use parking_lot::Mutex;

use self::faults::{Effect, Incoming, status_response};
pub use self::faults::{Fault, Requests};
use self::watches::{Mishap, Watches};
use super::access::{Access, User};
use crate::host::http::Server;

pub struct Proxy {
    shared: Arc<Shared>,
    server: Server,
}

struct Shared {
    access: Access,
    upstream: kube::Client,
    faults: Mutex<Vec<Fault>>,
    watches: Watches,
}

impl Proxy {
    pub(super) async fn start(access: Access) -> Self {
        let shared = Arc::new(Shared {
            upstream: access.client(None),
            access,
            faults: Mutex::default(),
            watches: Watches::default(),
        });
        let router = Router::new().fallback(handle).with_state(shared.clone());
        Self { shared, server: Server::start(router).await }
    }

    pub fn url(&self) -> &str {
        &self.server.url
    }

    /// Requests with this method whose path and query contain `part`.
    pub fn on(&self, method: &str, part: &str) -> Requests<'_> {
        Requests::new(self, &[method], part)
    }

    /// Writes whose path contains `part`; `""` for all.
    pub fn on_write(&self, part: &str) -> Requests<'_> {
        Requests::new(self, &["POST", "PUT", "PATCH", "DELETE"], part)
    }

    pub fn on_any(&self) -> Requests<'_> {
        Requests::new(self, &["GET", "POST", "PUT", "PATCH", "DELETE"], "")
    }

    pub fn lift_all(&self) {
        self.shared.faults.lock().drain(..).for_each(|fault| fault.lift());
    }

    /// The path and query of each open watch.
    pub fn open_watches(&self) -> Vec<String> {
        self.shared.watches.open()
    }

    /// Open watches whose path contains `part` go silent but stay open. New ones work.
    pub fn freeze_watches(&self, part: &str) {
        self.shared.watches.strike(part, Mishap::Frozen);
    }

    /// Open watches whose path contains `part` lose their connection.
    pub fn cut_watches(&self, part: &str) {
        self.shared.watches.strike(part, Mishap::Cut);
    }

    /// Open watches whose path contains `part` end with 410, as after a compaction.
    pub fn expire_watches(&self, part: &str) {
        self.shared.watches.strike(part, Mishap::Expired);
    }
}

async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else {
        return status_response(400, "BadRequest", "the request was cut off").map(Body::from);
    };
    head.headers.remove(HOST);
    let Some(authorization) = head.headers.get(AUTHORIZATION) else {
        let admin = format!("Bearer {}", shared.access.token(User::Admin));
        head.headers.insert(AUTHORIZATION, admin.parse().unwrap());
        return shared.forward(Request::from_parts(head, body.into())).await;
    };

    let target = head.uri.to_string();
    let (delay, fault) = faults::choose(
        &shared.faults.lock(),
        &Incoming {
            method: head.method.as_str(),
            target: &target,
            authorization: authorization.to_str().unwrap_or_default(),
            body: &String::from_utf8_lossy(&body),
        },
    );
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    let forwarding = shared.forward(Request::from_parts(head, body.into()));
    let response = match fault.as_ref().map(|fault| (fault, fault.effect())) {
        None | Some((_, Effect::Delay(_))) => forwarding.await,
        Some((fault, Effect::Answer(response))) => {
            fault.count_hit();
            return response.clone().map(Body::from);
        }
        Some((fault, Effect::Hang)) => {
            fault.count_hit();
            std::future::pending().await
        }
        Some((fault, Effect::HoldBefore)) => {
            fault.hold().await;
            forwarding.await
        }
        Some((fault, Effect::HoldAfter)) => {
            let response = forwarding.await;
            fault.hold().await;
            response
        }
    };
    if target.contains("watch=true") && response.status().is_success() {
        return response.map(|events| shared.watches.relay(target, events));
    }
    response
}

impl Shared {
    async fn forward(&self, request: Request<kube::client::Body>) -> Response {
        match self.upstream.send(request).await {
            Ok(response) => response.map(Body::new),
            Err(error) => {
                status_response(503, "ServiceUnavailable", &error.to_string()).map(Body::from)
            }
        }
    }
}
