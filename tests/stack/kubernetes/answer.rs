//! The API server's answer to one of the stack's own calls.

use std::time::Duration;

use super::Object;
use crate::host::http::text_of;

pub(super) const RECONNECT_PAUSE: Duration = Duration::from_millis(100);

/// In place of a status, where the connection failed.
const NO_ANSWER: u16 = 0;

pub(crate) struct Answer {
    call: String,
    pub code: u16,
    text: String,
}

impl Answer {
    pub(super) async fn to(
        request: http::Request<kube::client::Body>,
        client: &kube::Client,
    ) -> Self {
        let call = format!("{} {}", request.method(), request.uri());
        let (code, text) = match client.send(request).await {
            Ok(response) => {
                let code = response.status().as_u16();
                let text = text_of(axum::body::Body::new(response.into_body())).await;
                text.map_or((NO_ANSWER, "cut off".into()), |text| (code, text))
            }
            Err(error) => (NO_ANSWER, error.to_string()),
        };
        Self { call, code, text }
    }

    pub(super) fn ok(self) -> Object {
        let Self { call, code, text } = self;
        assert!((200..300).contains(&code), "{call} was answered {code}: {text}");
        Object(serde_json::from_str(&text).unwrap())
    }

    pub(super) fn ok_or_absent(self) -> Option<Object> {
        (self.code != 404).then(|| self.ok())
    }
}

/// Repeats a stand-in's call while the API server is down or still starting.
pub(crate) async fn insist<F: Future<Output = Answer>>(call: impl Fn() -> F) -> Answer {
    loop {
        let answer = call().await;
        if !matches!(answer.code, NO_ANSWER | 429 | 500..) {
            return answer;
        }
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}
