//! Latency at the level of TCP, so that handshakes and the events of a watch pay it too.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::mpsc::unbounded_channel;
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::task::AbortOnDropHandle;

use super::listen;

const CHUNK_BYTES: usize = 64 * 1024;

pub struct DelayLine {
    /// In place of the server's own.
    pub url: String,
    _accepting: AbortOnDropHandle<()>,
}

impl DelayLine {
    pub async fn start(server_url: &str, round_trip: Duration) -> Self {
        let (scheme, address) = server_url.split_once("://").unwrap();
        let address = address.to_owned();
        let (port, accepting) =
            listen(move |client| connect(client, address.clone(), round_trip)).await;
        Self { url: format!("{scheme}://127.0.0.1:{port}"), _accepting: accepting }
    }
}

async fn connect(client: TcpStream, address: String, round_trip: Duration) -> io::Result<()> {
    // TCP's own handshake.
    sleep(round_trip).await;
    let server = TcpStream::connect(address).await?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.into_split();
    let (from_server, to_server) = server.into_split();
    tokio::join!(
        relay(from_client, to_server, round_trip / 2),
        relay(from_server, to_client, round_trip / 2),
    );
    Ok(())
}

/// Goes on reading while earlier bytes wait, so that the delay does not limit the throughput.
async fn relay(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) {
    let (enter, mut under_way) = unbounded_channel();
    let reading = async move {
        let mut buffer = vec![0; CHUNK_BYTES];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let chunk = (Instant::now() + delay, buffer[..length].to_vec());
            if enter.send(chunk).is_err() {
                break;
            }
        }
    };
    let writing = async move {
        while let Some((arrival, bytes)) = under_way.recv().await {
            sleep_until(arrival).await;
            if to.write_all(&bytes).await.is_err() {
                break;
            }
        }
    };
    tokio::join!(reading, writing);
}
