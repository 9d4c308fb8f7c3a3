//! Who asks a full disruption budget, and when.

use std::time::Duration;

use stack::ApiCall;
use stack::prelude::*;

use super::support::*;

/// A waiting pod asks this long after its last refusal, whatever its budget says.
const FALLBACK: Duration = secs(5);

#[tokio::test]
async fn when_a_budget_opens_only_as_many_ask_as_it_has_room_for_the_earliest_last_moment_first() {
    let stack = with_budgets().start().await;
    let doomed = [node("a").create(&stack).await, node("b").create(&stack).await];
    // The longest grace has the earliest last moment. The line zigzags between the Nodes, and
    // follows neither the names nor the order of creation.
    let line = ["web-4", "web-1", "web-5", "web-0", "web-3", "web-2"];
    for place in [3, 0, 5, 2, 4, 1] {
        let web = pod(line[place]).app("web").grace(10 - place as u64);
        web.on(doomed[place % 2].name()).create(&stack).await;
    }
    full_budget(&stack, "web", 6).await;
    let _spotdrain = stack.spotdrain().start().await;
    for node in &doomed {
        warn(&stack, node);
    }

    let mut waiting = &line[..];
    let mut openings_seen_by_watch = 0;
    for room in [1, 2, 1] {
        let next_fallback = until_all_are_refused_again(&stack, waiting).await + FALLBACK;
        let opened = Timestamp::now();
        let (first, rest) = waiting.split_at(room);
        lower_budget(&stack, "web", rest.len()).await;
        for pod in first {
            until_eviction_answered(&stack, pod, 201).await;
            stack.pods().until_gone(pod).await;
        }

        let mut asks = stack.management().calls_to("create", "pods/eviction");
        asks.retain(|ask| ask.at > opened && ask.at < next_fallback);
        // An eviction that a slow server leaves unanswered for a second gives up its room.
        let is_prompt = |ask: &&ApiCall| ask.at < asks[0].at + millis(800);
        for ask in asks.iter().filter(is_prompt) {
            assert!(first.contains(&&*ask.name), "room for {first:?}: {asks:#?}");
        }
        openings_seen_by_watch += usize::from(!asks.is_empty());
        waiting = rest;
    }
    assert!(openings_seen_by_watch > 0, "only the fallback ever asked");
    assert_eq!(signalled(&stack), ["web-0", "web-1", "web-4", "web-5"]);
}

/// Returns the earliest of the pods' latest refusals. Opening a budget right after them leaves
/// nearly five seconds in which only the watch can explain an eviction.
async fn until_all_are_refused_again(stack: &Stack, pods: &[&str]) -> Timestamp {
    let since = Timestamp::now();
    eventually("every waiting pod is refused again", async || {
        let asks = stack.management().calls_to("create", "pods/eviction");
        let latest = pods.iter().map(|&pod| {
            let ask = asks.iter().rfind(|ask| ask.name == pod)?;
            (ask.code == 429 && ask.at > since).then_some(ask.at)
        });
        latest.collect::<Option<Vec<_>>>()?.into_iter().min()
    })
    .await
}

#[tokio::test]
async fn without_the_watch_a_refused_eviction_is_still_tried_every_five_seconds() {
    let stack = with_budgets().start().await;
    let doomed = node("a").create(&stack).await;
    held_pod(&stack, "web", "a", 10).await;
    for verb in ["list", "watch"] {
        stack.management().revoke(verb, "poddisruptionbudgets").await;
    }
    let spotdrain = stack.spotdrain().start().await;

    warn(&stack, &doomed);
    let refused = until_eviction_answered(&stack, "web", 429).await;
    lower_budget(&stack, "web", 0).await;

    until_drained(&spotdrain, &doomed, 1).await;
    until_eviction_answered(&stack, "web", 201).await;
    assert!(evictions_of(&stack, "web")[1].at >= refused.at + FALLBACK);
}

#[tokio::test]
async fn a_deployment_moves_one_replica_at_a_time_and_never_breaks_its_budget() {
    let stack = Stack::builder().controllers().scheduler().start().await;
    let doomed = node("a").create(&stack).await;
    let web = deployment("web").replicas(3);
    let web = web.pods(|pod| pod.grace(5).starts_in(secs(1)));
    web.create(&stack).await;
    budget("web").max_unavailable(1).create(&stack).await;
    node("spare").create(&stack).await;
    let spotdrain = stack.spotdrain().start().await;

    warn(&stack, &doomed);

    until_drained(&spotdrain, &doomed, 3).await;
    let signals = stack.kubelet().signals();
    assert_eq!(signals.len(), 3, "a replica moved twice: {signals:#?}");
    assert!(signals.iter().all(|signal| signal.was_eviction()));
    for pair in signals.windows(2) {
        let replacement_was_ready = pair[0].at + secs(1);
        assert!(pair[1].at >= replacement_was_ready, "{signals:#?}");
    }
}
