//! Plain HTTP on loopback, as server and as client.

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::serve::ListenerExt;
use http::Request;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub(crate) struct Server {
    pub url: String,
    _accepting: AbortOnDropHandle<()>,
}

impl Server {
    pub async fn start(router: Router) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        // Nagle's algorithm would add 40 ms to the events of a watch.
        let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
        let accepting = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, _accepting: AbortOnDropHandle::new(accepting) }
    }
}

/// The status and body of the answer, or `None` if there was no answer.
pub(crate) async fn send(request: Request<String>) -> Option<(u16, String)> {
    let client = Client::builder(TokioExecutor::new()).build_http();
    let (head, body) = client.request(request).await.ok()?.into_parts();
    Some((head.status.as_u16(), text_of(Body::new(body)).await?))
}

pub(crate) async fn get(url: &str) -> Option<(u16, String)> {
    send(Request::get(url).body(String::new()).unwrap()).await
}

pub(crate) async fn text_of(body: Body) -> Option<String> {
    let bytes = to_bytes(body, usize::MAX).await.ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
