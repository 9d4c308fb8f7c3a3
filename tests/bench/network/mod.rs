//! What stands between a contender and its servers. All of it is on loopback.

mod delay_line;
mod front;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

pub use self::delay_line::DelayLine;
pub use self::front::{CLUSTER_LABEL, Front};

/// Serves each connection to a new port, until the handle is dropped.
async fn listen<F>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> (u16, AbortOnDropHandle<()>)
where
    F: Future<Output: Send> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let accepting = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            let (connection, _) = listener.accept().await.unwrap();
            _ = connection.set_nodelay(true);
            connections.spawn(serve(connection));
        }
    });
    (port, AbortOnDropHandle::new(accepting))
}
