//! spotdrain itself dies, or runs twice.

use stack::prelude::*;

use super::scene::{Scene, Victim, until_indexed};

#[tokio::test]
async fn after_a_kill_work_resumes_from_the_record_or_from_a_message_hidden_for_under_five_seconds()
{
    let scene = Scene::start(Stack::builder().proxied()).await;
    // The queue's own timeout must not decide when a message is back.
    scene.aws.set_visibility_timeout(600);
    let (recorded, unrecorded) = (scene.victim("a").await, scene.victim("b").await);
    let mut spotdrain = scene.spotdrain().start().await;
    scene.begin_blocked_drain(&recorded).await;
    let writes = scene.proxy().on_write("").hold_before();
    scene.warn(&unrecorded);
    let hidings = || scene.aws.calls_to("ChangeMessageVisibilityBatch");
    eventually("the message is kept hidden", async || !hidings().is_empty()).await;

    spotdrain.kill();
    assert_eq!(scene.aws.messages().len(), 1);
    scene.release(&recorded).await;
    writes.lift();
    let started = Timestamp::now();
    spotdrain.respawn();

    scene.until_resumed(&recorded, started, "a start, from the record").await;
    scene.until_resumed(&unrecorded, started, "a start, from the message").await;
    scene.assert_evicted(&recorded);
    let receives = scene.aws.calls_to("ReceiveMessage");
    let asked_on_receipt = receives.into_iter().map(|call| call.params);
    let asked_later = hidings().into_iter().map(|call| call.params["Entries"][0].clone());
    for asked in asked_on_receipt.chain(asked_later) {
        assert!(asked["VisibilityTimeout"].as_u64().unwrap() < 5, "{asked}");
    }
    scene.assert_no_harm(&mut spotdrain).await;
}

#[tokio::test]
async fn two_replicas_share_a_wave_and_hand_over_a_drain_with_one_start_and_one_result_a_node() {
    let scene = Scene::start(Stack::builder()).await;
    let (mut old, mut new) = tokio::join!(scene.spotdrain().start(), scene.spotdrain().start());
    let victims = scene.victims("n", 12).await;
    let (handed_over, shared) = victims.split_first().unwrap();
    until_indexed(&old, victims.len()).await;
    until_indexed(&new, victims.len()).await;
    scene.begin_blocked_drain(handed_over).await;

    // More than one receive can take, so that both replicas get the same warnings.
    let warnings = shared.iter().map(|victim| &victim.warning);
    scene.aws.send_all(warnings.clone().chain(warnings));
    for victim in shared {
        scene.until_evacuated(victim).await;
        scene.until_event(NODE, &victim.name, "Evacuated").await;
    }
    assert!(old.terminate().await.success());
    scene.release(handed_over).await;
    scene.until_evacuated(handed_over).await;
    scene.until_event(NODE, &handed_over.name, "Evacuated").await;
    scene.assert_no_harm(&mut new).await;
    assert!(new.terminate().await.success());

    for replica in [&old, &new] {
        assert!(!replica.logged("message handled", &[]).is_empty());
    }
    for victim @ Victim { name, .. } in &victims {
        scene.assert_evicted(victim);
        let events = scene.events(NODE, name).await;
        for (line, reason) in
            [("evacuation started", "Evacuating"), ("evacuation ended", "Evacuated")]
        {
            let lines = [&old, &new].map(|replica| replica.logged(line, &[("node", name)]));
            assert_eq!(lines.concat().len(), 1, "{name}: {line}: {lines:?}");
            let events = events.iter().filter(|event| event["reason"] == reason);
            assert_eq!(events.count(), 1, "{name}: {reason}");
        }
    }
}
