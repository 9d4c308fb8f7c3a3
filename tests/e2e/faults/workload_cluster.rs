//! The kubeconfig of a workload cluster stops working.

use stack::prelude::*;

use super::scene::{Scene, Victim};

#[tokio::test]
async fn a_token_that_expires_in_the_middle_of_a_drain_is_replaced_from_its_secret() {
    let scene = Scene::start(Stack::builder().separate_workload().proxied()).await;
    let mut spotdrain = scene.spotdrain().start().await;
    let victim = scene.victim("a").await;
    scene.begin_blocked_drain(&victim).await;

    scene.expire_workload_token(User::Spotdrain);
    scene.release(&victim).await;
    spotdrain.until_logged("a step failed", &[("step", "evict")]).await;
    scene.set_workload_user(User::SpotdrainRenewed).await;

    scene.until_resumed(&victim, Timestamp::now(), "the Secret had a new token").await;
    scene.assert_evicted(&victim);
    scene.assert_no_harm(&mut spotdrain).await;
}

#[tokio::test]
async fn without_a_usable_secret_the_machine_is_deleted_and_the_drain_follows_once_there_is_one() {
    let scene = Scene::start(Stack::builder().separate_workload()).await;
    let management = scene.management();

    let secret = format!("{CLUSTER_NAME}-kubeconfig");
    management.objects(SECRET).delete(&secret).await;
    interrupt_until_mended(&scene, &scene.victim("missing").await, "does not exist").await;

    management.revoke("get", "secrets").await;
    interrupt_until_mended(&scene, &scene.victim("forbidden").await, "may not be read").await;

    scene.set_workload_user(User::Expired).await;
    interrupt_until_mended(&scene, &scene.victim("expired").await, "HTTP 401").await;
}

async fn interrupt_until_mended(scene: &Scene, victim: &Victim, cause: &str) {
    let mut spotdrain = scene.spotdrain().start().await;
    let complaint = spotdrain.until_logged("cluster cannot be watched", &[]).await;
    assert!(complaint["error"].as_str().unwrap().contains(cause), "{complaint:?}");

    scene.warn(victim);
    scene.until_machine_is_deleted(victim).await;
    // From here on, only the record on the Machine knows of the warning.
    scene.aws.until_queue_is_empty().await;
    spotdrain.restart().await;
    assert!(!scene.nodes().get(&victim.name).await.is_cordoned());
    scene.management().restore_rights().await;
    scene.set_workload_user(User::Spotdrain).await;

    let after = format!("the {} Secret was mended", victim.name);
    scene.until_resumed(victim, Timestamp::now(), &after).await;
    scene.assert_no_harm(&mut spotdrain).await;
}
