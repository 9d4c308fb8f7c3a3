//! spotdrain's wall clock steps in the middle of a drain.

use stack::prelude::*;

use super::scene::Scene;
use super::wall_clock::WallClock;

/// After a warning, for a pod with 30 s of grace.
const LAST_MOMENT: u64 = 85;
const HOUR: u64 = 3600;

#[tokio::test]
async fn a_clock_that_steps_forward_past_a_last_moment_does_not_sleep_through_it() {
    let scene = Scene::start(Stack::builder()).await;
    let clock = WallClock::build().await;
    let mut spotdrain = clock.given_to(scene.spotdrain()).start().await;
    let victim = scene.victim("a").await;
    scene.begin_blocked_drain(&victim).await;

    clock.set_offset(LAST_MOMENT.cast_signed());

    scene.until_resumed(&victim, Timestamp::now(), "the clock stepped forward").await;
    for pod in &victim.pods {
        let signal = scene.kubelet().signal(pod).unwrap();
        assert!(!signal.was_eviction());
        assert!(signal.at < victim.warning.time() + secs(LAST_MOMENT));
    }
    scene.assert_no_harm(&mut spotdrain).await;
}

#[tokio::test]
async fn a_clock_that_steps_back_an_hour_stalls_no_retry_and_no_new_notice() {
    let scene = Scene::start(Stack::builder().proxied()).await;
    let clock = WallClock::build().await;
    let mut spotdrain = clock.given_to(scene.spotdrain()).start().await;
    let (blocked, failing) = (scene.victim("a").await, scene.victim("b").await);
    let burst = scene.victims("late", 2).await;
    scene.begin_blocked_drain(&blocked).await;
    let evictions = scene.proxy().on("POST", "/pods/b-");
    let failure = evictions.fail(500, "InternalError", "etcd is away");
    scene.warn(&failing);
    spotdrain.until_logged("a step failed", &[("step", "evict")]).await;

    clock.set_offset(-HOUR.cast_signed());
    let stepped = Timestamp::now();
    failure.lift();
    scene.release(&blocked).await;
    scene.aws.send_all(burst.iter().map(|victim| &victim.warning));

    scene.until_resumed(&failing, stepped, "the clock stepped back").await;
    for victim in burst.iter().chain([&blocked, &failing]) {
        scene.until_evacuated(victim).await;
        scene.assert_evicted(victim);
        let fields = [("node", &*victim.name), ("result", "drained")];
        let ended = spotdrain.until_logged("evacuation ended", &fields).await;
        assert!(ended.time() < stepped - secs(HOUR / 2), "it did not step");
    }
    scene.assert_no_harm(&mut spotdrain).await;
}
