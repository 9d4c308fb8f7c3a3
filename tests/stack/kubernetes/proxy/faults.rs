//! Which requests the proxy interferes with, and how.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use http::Response;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Proxy;
use crate::kubernetes::User;
use crate::wait::eventually;

pub(super) struct Incoming<'a> {
    pub method: &'a str,
    pub target: &'a str,
    pub authorization: &'a str,
    pub body: &'a str,
}

pub(super) enum Effect {
    Answer(Response<String>),
    Delay(Duration),
    Hang,
    HoldBefore,
    HoldAfter,
}

#[derive(Default)]
struct Pattern {
    methods: Vec<String>,
    target: String,
    except_targets: Vec<String>,
    token: String,
    body: String,
}

impl Pattern {
    fn matches(&self, request: &Incoming) -> bool {
        self.methods.iter().any(|method| method == request.method)
            && request.target.contains(&self.target)
            && !self.except_targets.iter().any(|part| request.target.contains(part))
            && request.authorization.ends_with(&self.token)
            && request.body.contains(&self.body)
    }
}

/// A choice of requests. Narrow it, then say what happens to them.
#[must_use = "nothing happens until an effect is chosen"]
pub struct Requests<'a> {
    proxy: &'a Proxy,
    pattern: Pattern,
    skip: usize,
    times: usize,
    headers: Vec<(&'static str, String)>,
}

impl<'a> Requests<'a> {
    pub(super) fn new(proxy: &'a Proxy, methods: &[&str], target: &str) -> Self {
        let pattern = Pattern {
            methods: methods.iter().map(|&method| method.to_owned()).collect(),
            target: target.to_owned(),
            ..Pattern::default()
        };
        Self { proxy, pattern, skip: 0, times: usize::MAX, headers: Vec::new() }
    }

    pub fn with_body(mut self, part: &str) -> Self {
        self.pattern.body = part.to_owned();
        self
    }

    /// Not those whose path and query contain `part`.
    pub fn except(mut self, part: &str) -> Self {
        self.pattern.except_targets.push(part.to_owned());
        self
    }

    /// Only those with this user's token.
    pub fn by(mut self, user: User) -> Self {
        self.pattern.token = self.proxy.shared.access.token(user);
        self
    }

    /// Lets the first `count` pass.
    pub fn after(self, count: usize) -> Self {
        Self { skip: count, ..self }
    }

    /// Only `count` of them, rather than all until the fault is lifted.
    pub fn times(self, count: usize) -> Self {
        Self { times: count, ..self }
    }

    /// A header for the answer, such as `retry-after`.
    pub fn answer_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    /// Answers with a Kubernetes `Status`, and forwards nothing.
    pub fn fail(self, code: u16, reason: &str, message: &str) -> Fault {
        self.answer(code, status(code, reason, message))
    }

    /// Answers with any body, and forwards nothing.
    pub fn answer(self, code: u16, body: impl ToString) -> Fault {
        let mut response = json_response(code, body.to_string());
        for (name, value) in &self.headers {
            response.headers_mut().insert(*name, value.parse().unwrap());
        }
        self.install(Effect::Answer(response))
    }

    /// Neither forwards nor answers, even once lifted.
    pub fn hang(self) -> Fault {
        self.install(Effect::Hang)
    }

    /// Adds latency, on top of any other fault.
    pub fn delay(self, latency: Duration) -> Fault {
        self.install(Effect::Delay(latency))
    }

    /// Forwards only once lifted, and not at all if the client has gone by then.
    pub fn hold_before(self) -> Fault {
        self.install(Effect::HoldBefore)
    }

    /// Forwards at once, and keeps the answer back until lifted.
    pub fn hold_after(self) -> Fault {
        self.install(Effect::HoldAfter)
    }

    fn install(self, effect: Effect) -> Fault {
        let fault = Fault(Arc::new(Installed {
            pattern: self.pattern,
            affected: self.skip..self.skip.saturating_add(self.times),
            effect,
            matched: AtomicUsize::new(0),
            hits: AtomicUsize::new(0),
            lifted: CancellationToken::new(),
        }));
        self.proxy.shared.faults.lock().push(fault.clone());
        fault
    }
}

/// A fault in force. Dropping this handle does not lift it.
#[derive(Clone)]
pub struct Fault(Arc<Installed>);

struct Installed {
    pattern: Pattern,
    /// Which of the matching requests it applies to, counted from 0.
    affected: Range<usize>,
    effect: Effect,
    matched: AtomicUsize,
    hits: AtomicUsize,
    lifted: CancellationToken,
}

impl Fault {
    /// How many requests it has struck.
    pub fn hits(&self) -> usize {
        self.0.hits.load(SeqCst)
    }

    /// Waits until it has struck a request.
    pub async fn reached(&self) {
        let Pattern { methods, target, .. } = &self.0.pattern;
        let what = format!("a request reaches the fault on {methods:?} {target:?}");
        eventually(&what, async || self.hits() > 0).await;
    }

    /// Ends the fault and lets held requests go on.
    pub fn lift(&self) {
        self.0.lifted.cancel();
    }

    pub(super) fn effect(&self) -> &Effect {
        &self.0.effect
    }

    pub(super) fn count_hit(&self) {
        self.0.hits.fetch_add(1, SeqCst);
    }

    pub(super) async fn hold(&self) {
        self.count_hit();
        self.0.lifted.cancelled().await;
    }

    fn claims(&self, request: &Incoming) -> bool {
        let fault = &self.0;
        !fault.lifted.is_cancelled()
            && fault.pattern.matches(request)
            && fault.affected.contains(&fault.matched.fetch_add(1, SeqCst))
    }
}

/// The sum of the delays for a request, and the oldest other fault that applies to it.
pub(super) fn choose(faults: &[Fault], request: &Incoming) -> (Duration, Option<Fault>) {
    let mut delay = Duration::ZERO;
    let mut chosen = None;
    for fault in faults {
        match fault.effect() {
            Effect::Delay(latency) if fault.claims(request) => {
                fault.count_hit();
                delay += *latency;
            }
            Effect::Delay(_) => {}
            _ if chosen.is_none() && fault.claims(request) => chosen = Some(fault.clone()),
            _ => {}
        }
    }
    (delay, chosen)
}

pub(super) fn status(code: u16, reason: &str, message: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": message,
    })
}

pub(super) fn status_response(code: u16, reason: &str, message: &str) -> Response<String> {
    json_response(code, status(code, reason, message).to_string())
}

fn json_response(code: u16, body: String) -> Response<String> {
    Response::builder().status(code).header("content-type", "application/json").body(body).unwrap()
}
