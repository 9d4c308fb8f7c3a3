//! After the end: a dead Node never blocks its Machine's deletion.

use stack::ApiCall;
use stack::prelude::*;

use super::*;

const EXCLUSIONS: [&str; 2] = [
    "machine.cluster.x-k8s.io/exclude-node-draining",
    "machine.cluster.x-k8s.io/exclude-wait-for-node-volume-detach",
];

async fn until_excluded(stack: &Stack, machine: &str) -> Timestamp {
    let excludes = |call: &ApiCall| {
        let annotations = &call.body["metadata"]["annotations"];
        call.code == 200 && EXCLUSIONS.iter().all(|key| annotations[key].is_string())
    };
    until_call(stack, ("patch", "machines", machine), excludes).await.at
}

fn out_of_service_writes(stack: &Stack, node: &str) -> Vec<ApiCall> {
    let mut writes = calls_about(stack, "patch", "nodes", node);
    writes.retain(|write| Object(write.body.clone()).taint(OUT_OF_SERVICE).is_some());
    writes
}

/// Cluster API waits for ever on a volume that a dead kubelet never detaches.
async fn machine_with_a_volume(stack: &Stack, name: &str) -> Object {
    let machine = machine(name).create(stack).await;
    let volume = json!({"name": "kubernetes.io/csi/ebs.csi.aws.com^vol-1", "devicePath": ""});
    stack.nodes().patch_status(name, json!({"volumesAttached": [volume]})).await;
    machine
}

#[tokio::test]
async fn once_its_instance_is_terminated_a_node_is_out_of_service_and_holds_up_nothing() {
    let stack = with_reconcilers().await;
    let doomed = machine_with_a_volume(&stack, "a").await;
    let db = pod("db-0").on("a").app("db").annotation("spotdrain/override", "false");
    db.create(&stack).await;
    full_budget(&stack, "db", 1).await;
    let _spotdrain = stack.spotdrain().start().await;
    warn(&stack, &doomed);
    until_deleting_at(&stack, "a", "DrainingNode").await;

    stack.kubelet().power_off("a");
    let terminated = Timestamp::now();
    stack.aws.send(&notice::state_change(doomed.instance_id(), "terminated"));

    until_retired(&stack, &doomed).await;
    let tainted = out_of_service_writes(&stack, "a")[0].at;
    let removal = until_deletion(&stack, "pods", "db-0").await;
    assert_eq!(removal.body["gracePeriodSeconds"], 0);
    // The taint frees a volume only while the Node exists, which it does until the exclusions.
    let steps = [terminated, tainted, removal.at, until_excluded(&stack, "a").await];
    assert!(steps.is_sorted(), "{steps:?}");
}

#[tokio::test]
async fn with_no_word_of_the_end_cluster_api_is_released_a_minute_after_the_deadline() {
    let stack = with_reconcilers().await;
    let silent = machine_with_a_volume(&stack, "silent").await;
    let overdue = machine_with_a_volume(&stack, "overdue").await;
    for name in ["silent", "overdue"] {
        held_pod(&stack, name, name, 30).await;
        stack.kubelet().power_off(name);
    }
    let spotdrain = stack.spotdrain().start().await;

    // One has a few seconds of that minute left; the other's warning comes when it is over.
    let warnings = [(&silent, 174), (&overdue, 200)]
        .map(|(doomed, age)| notice::spot_warning(doomed.instance_id()).ago(secs(age)));
    stack.aws.send_all(&warnings);

    for (doomed, warning) in [&silent, &overdue].into_iter().zip(&warnings) {
        let excluded = until_excluded(&stack, doomed.name()).await;
        assert!(excluded >= warning.deadline() + secs(60));
        let signal = until_deletion(&stack, "pods", doomed.name()).await;
        assert!(signal.at < excluded, "each pod is signalled first");
        assert_eq!(signal.body["gracePeriodSeconds"], 30, "no time is left to cut it to");

        until_retired(&stack, doomed).await;
        until_result(&spotdrain, doomed, json!({"result": "failed", "lost": 1})).await;
        // The instance is only presumed to be off, and the taint would corrupt a live one.
        assert!(out_of_service_writes(&stack, doomed.name()).is_empty());
    }
}
