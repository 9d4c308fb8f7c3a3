//! Streams watches through the proxy, until the test breaks them.

use std::io;

use axum::body::{Body, Bytes};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;

use super::faults::status;

#[derive(Clone, Copy)]
pub(super) enum Mishap {
    Frozen,
    Cut,
    Expired,
}

#[derive(Default)]
pub(super) struct Watches(Mutex<Vec<(String, watch::Sender<Option<Mishap>>)>>);

impl Watches {
    pub fn open(&self) -> Vec<String> {
        let watches = self.0.lock();
        let open = watches.iter().filter(|(_, mishap)| !mishap.is_closed());
        open.map(|(target, _)| target.clone()).collect()
    }

    pub fn strike(&self, part: &str, with: Mishap) {
        for (_, mishap) in self.0.lock().iter().filter(|(target, _)| target.contains(part)) {
            mishap.send_replace(Some(with));
        }
    }

    pub fn relay(&self, target: String, events: Body) -> Body {
        let (sender, mishap) = watch::channel(None);
        let mut watches = self.0.lock();
        watches.retain(|(_, mishap)| !mishap.is_closed());
        watches.push((target, sender));

        let open = Some((events.into_data_stream(), mishap));
        Body::from_stream(stream::unfold(open, |open| async {
            let (mut events, mut mishap) = open?;
            loop {
                let current = *mishap.borrow_and_update();
                match current {
                    Some(Mishap::Cut) => return Some((Err(io::Error::other("cut")), None)),
                    Some(Mishap::Expired) => return Some((Ok(expiry()), None)),
                    Some(Mishap::Frozen) | None => {}
                }
                tokio::select! {
                    biased;
                    changed = mishap.changed() => changed.ok()?,
                    chunk = events.next(), if current.is_none() => {
                        return Some((chunk?.map_err(io::Error::other), Some((events, mishap))));
                    }
                }
            }
        }))
    }
}

fn expiry() -> Bytes {
    let gone = status(410, "Expired", "too old resource version");
    format!("{}\n", json!({"type": "ERROR", "object": gone})).into()
}
