//! The connections to one API server.
//!
//! kube's own client speaks HTTP/1.1 with Nagle's algorithm on, so each of a drain's first
//! evictions would wait for a handshake of its own. Ours sends all calls over one HTTP/2
//! connection that is kept open.

use std::time::Duration;

use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::{Body, ConfigExt};
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use crate::telemetry::causes;

/// A connection that has gone silent holds up every call, so it is found out quickly.
const PING: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Transport {
    pub calls: Client,
    /// Each watch has a connection to itself: a storm has more of them than HTTP/2 has streams.
    pub watches: Client,
}

impl Transport {
    pub fn new(mut config: Config) -> Result<Self, String> {
        // kube would retry a 429 fifteen times, and one blocked eviction would outlast the notice.
        config.default_retry = false;
        let transport = match config.proxy_url {
            Some(_) => Client::try_from(config)
                .map(|client| Self { calls: client.clone(), watches: client })
                .map_err(BoxError::from),
            None => direct(&config, true)
                .and_then(|calls| Ok(Self { calls, watches: direct(&config, false)? })),
        };
        transport.map_err(|error| match error.downcast_ref() {
            // kube's own message has the whole URL, password and all.
            Some(kube::Error::ProxyProtocolUnsupported { .. }) => {
                "its proxy's URL must start with http://, https:// or socks5://".to_owned()
            }
            _ => causes(&*error),
        })
    }
}

fn direct(config: &Config, multiplexed: bool) -> Result<Client, BoxError> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let mut tls = HttpsConnectorBuilder::new()
        .with_tls_config(config.rustls_client_config()?)
        .https_or_http();
    if let Some(name) = &config.tls_server_name {
        tls = tls.with_server_name_resolver(FixedServerNameResolver::new(name.clone().try_into()?));
    }
    let connector = if multiplexed {
        tls.enable_all_versions().wrap_connector(tcp)
    } else {
        tls.enable_http1().wrap_connector(tcp)
    };
    let mut pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    pool.timer(TokioTimer::new()).pool_timer(TokioTimer::new());
    if multiplexed {
        pool.pool_idle_timeout(None)
            .http2_keep_alive_interval(PING)
            .http2_keep_alive_timeout(PING)
            .http2_keep_alive_while_idle(true);
    }
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(pool.build::<_, Body>(connector));
    Ok(Client::new(service, &config.default_namespace))
}
