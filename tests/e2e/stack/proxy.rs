use futures::{AsyncBufReadExt, StreamExt};
use stack::prelude::*;

use super::{client_of, cordon};

#[tokio::test]
async fn the_proxy_fails_and_holds_only_the_requests_that_it_is_told_to() {
    let stack = Stack::builder().proxied().start().await;
    let client = client_of(stack.management(), User::Spotdrain).await;
    for name in ["a", "b", "c"] {
        node(name).create(&stack).await;
    }

    stack.proxy().on("PATCH", "/nodes/a").after(1).times(1).fail(429, "TooManyRequests", "busy");
    for expected in [200, 429, 200] {
        assert_eq!(cordon(&client, "a").await, expected);
    }

    let before = stack.proxy().on_write("/nodes/b").with_body("unschedulable").hold_before();
    let after = stack.proxy().on_write("/nodes/c").hold_after();
    let look_then_lift = async {
        tokio::join!(before.reached(), after.reached());
        assert!(!stack.nodes().get("b").await.is_cordoned());
        assert!(stack.nodes().get("c").await.is_cordoned());
        stack.proxy().lift_all();
    };
    let answers = tokio::join!(cordon(&client, "b"), cordon(&client, "c"), look_then_lift);
    assert_eq!(answers, (200, 200, ()));
    eventually("the calls are spotdrain's", async || stack.management().writes().len() == 4).await;
}

#[tokio::test]
async fn a_watch_streams_through_the_proxy_until_it_is_frozen_expired_or_cut() {
    let stack = Stack::builder().proxied().start().await;
    let client = client_of(stack.management(), User::Spotdrain).await;
    let watch = async || {
        let request = http::Request::get("/api/v1/nodes?watch=true&resourceVersion=0")
            .body(Vec::new())
            .unwrap();
        Box::pin(client.request_stream(request).await.unwrap().lines())
    };

    let mut events = watch().await;
    node("a").create(&stack).await;
    assert!(events.next().await.unwrap().unwrap().contains("ADDED"));

    stack.proxy().freeze_watches("/nodes");
    stack.nodes().delete("a").await;
    assert!(tokio::time::timeout(millis(500), events.next()).await.is_err());

    stack.proxy().expire_watches("/nodes");
    assert!(events.next().await.unwrap().unwrap().contains("410"));

    let mut events = watch().await;
    stack.proxy().cut_watches("/nodes");
    while let Some(Ok(_)) = events.next().await {}
    eventually("no watch is open", async || stack.proxy().open_watches().is_empty()).await;
}
