//! The write that closes a Node, and the wait for the cordons of a burst.

use stack::ApiCall;
use stack::prelude::*;

use super::support::*;

const TAINT: &str = "spotdrain/evacuating";
const RECORD: &str = "spotdrain/record";
const EXCLUSION: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

async fn until_cordon(stack: &Stack, node: &str) -> ApiCall {
    let cordons = |call: &ApiCall| call.code == 200 && call.body["spec"]["unschedulable"] == true;
    until_call(stack, ("patch", "nodes", node), cordons).await
}

async fn until_exclusion(stack: &Stack, node: &str) -> ApiCall {
    let excludes =
        |call: &ApiCall| call.code == 200 && call.body["metadata"]["labels"][EXCLUSION].is_string();
    until_call(stack, ("patch", "nodes", node), excludes).await
}

#[tokio::test]
async fn the_cordon_is_one_write_that_keeps_even_a_taint_added_while_it_was_on_its_way() {
    let stack = Stack::builder().proxied().start().await;
    let doomed = node("a").taint("dedicated", "batch", "NoSchedule");
    let doomed = doomed.create(&stack).await;
    let spotdrain = stack.spotdrain().start().await;
    let on_its_way = stack.proxy().on("PATCH", "/nodes/a").hold_before();

    warn(&stack, &doomed);
    on_its_way.reached().await;
    let mut theirs = doomed.taints().to_vec();
    theirs.push(json!({"key": "racing", "effect": "NoSchedule"}));
    let racing = json!({"spec": {"taints": theirs}});
    stack.nodes().patch("a", racing).await;
    on_its_way.lift();

    until_drained(&spotdrain, &doomed, 0).await;
    let first = until_call(&stack, ("patch", "nodes", "a"), |call| call.code == 200).await;
    for shown in [Object(first.body), stack.nodes().get("a").await] {
        assert!(shown.is_cordoned(), "{shown:?}");
        assert_eq!(shown.taint(TAINT).unwrap()["effect"], "NoSchedule");
        assert!(shown.label(EXCLUSION).is_some(), "{shown:?}");
        assert!(shown.annotation(RECORD).is_some(), "{shown:?}");
        assert_eq!(shown.taints()[..2], theirs);
        assert_eq!(shown.taints().len(), 3);
    }
}

#[tokio::test]
async fn where_admission_refuses_the_taint_the_cordon_and_the_record_go_alone() {
    let stack = Stack::start().await;
    let doomed = node("a").create(&stack).await;
    pod("web").on("a").create(&stack).await;
    forbid_taints(&stack, "a").await;
    let spotdrain = stack.spotdrain().start().await;

    warn(&stack, &doomed);

    until_drained(&spotdrain, &doomed, 1).await;
    let cordon = Object(until_cordon(&stack, "a").await.body);
    assert!(cordon.annotation(RECORD).is_some(), "{cordon:?}");
    let now = stack.nodes().get("a").await;
    assert!(now.is_cordoned() && now.taints().is_empty(), "{now:?}");
    assert_eq!(now.label(EXCLUSION), None);
    let event = stack.until_event(NODE, "a", "CordonLimited").await;
    assert_eq!(event["type"], "Warning");
    assert_mentions(&event["message"], &["taints are the platform team's"]);
    let mut refused = calls_about(&stack, "patch", "nodes", "a");
    refused.retain(|call| call.code == 422);
    assert_eq!(refused.len(), 1, "what was refused is not sent again");
}

/// Installs a ValidatingAdmissionPolicy, and waits until it protects `node`.
async fn forbid_taints(stack: &Stack, node: &str) {
    let objects = |name, plural| {
        let group = ("admissionregistration.k8s.io", "v1");
        stack.objects(Kind::new(group, name, plural).cluster_wide())
    };
    let policy = json!({"metadata": {"name": "no-taints"}, "spec": {
        "matchConstraints": {"resourceRules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["nodes"], "operations": ["*"]},
        ]},
        "validations": [
            {"expression": "!has(object.spec.taints)", "message": "taints are the platform team's"},
        ],
    }});
    objects("ValidatingAdmissionPolicy", "validatingadmissionpolicies").create(policy).await;
    let binding = json!({
        "metadata": {"name": "no-taints"},
        "spec": {"policyName": "no-taints", "validationActions": ["Deny"]},
    });
    objects("ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings")
        .create(binding)
        .await;

    let taint = json!({"spec": {"taints": [{"key": "probe", "effect": "NoSchedule"}]}});
    eventually("the policy is in force", async || {
        let probe = http::Request::patch(format!("/api/v1/nodes/{node}?dryRun=All"))
            .header("content-type", "application/merge-patch+json")
            .body(taint.to_string().into_bytes().into())
            .unwrap();
        let answer = stack.management().client().send(probe).await;
        answer.unwrap().status() == 422
    })
    .await;
}

#[tokio::test]
async fn a_flag_turns_the_load_balancer_label_off() {
    let stack = Stack::start().await;
    let doomed = node("a").create(&stack).await;
    let launch = stack.spotdrain();
    let launch = launch.flag("--exclude-from-load-balancers", "false");
    let spotdrain = launch.start().await;

    warn(&stack, &doomed);

    until_drained(&spotdrain, &doomed, 0).await;
    let now = stack.nodes().get("a").await;
    assert!(now.is_cordoned() && now.taint(TAINT).is_some(), "{now:?}");
    assert_eq!(now.label(EXCLUSION), None);
}

#[tokio::test]
async fn the_load_balancer_label_waits_until_protected_pods_are_gone_or_two_minutes_are_left() {
    let stack = with_budgets().start().await;
    let early = node("early").create(&stack).await;
    let late = node("late").create(&stack).await;
    held_pod(&stack, "leaves", "early", 30).await;
    held_pod(&stack, "stays", "late", 30).await;
    let launch = stack.spotdrain().flag("--warning-time", "10m");
    let _spotdrain = launch.start().await;

    warn(&stack, &early);
    let warning = notice::spot_warning(late.instance_id()).ago(secs(8 * 60 - 5));
    stack.aws.send(&warning);

    let two_minutes_left = warning.time() + secs(8 * 60);
    assert!(until_exclusion(&stack, "late").await.at >= two_minutes_left);
    assert!(signalled(&stack).is_empty());

    until_cordon(&stack, "early").await;
    lower_budget(&stack, "leaves", 0).await;
    let gone = until_stopped(&stack, "leaves").await;
    assert!(until_exclusion(&stack, "early").await.at >= gone);
}

/// Warns two new Nodes in one receive, and returns when that was. `a` has the pod `web`.
async fn burst(stack: &Stack) -> (Spotdrain, Timestamp) {
    let doomed = [node("a").create(stack).await, node("b").create(stack).await];
    pod("web").on("a").create(stack).await;
    let spotdrain = stack.spotdrain().start().await;
    let warnings = doomed.map(|node| notice::spot_warning(node.instance_id()));
    let sent = Timestamp::now();
    stack.aws.send_all(&warnings);
    (spotdrain, sent)
}

#[tokio::test]
async fn in_a_burst_no_pod_is_evicted_before_the_slowest_cordon() {
    let stack = Stack::builder().proxied().start().await;
    stack.proxy().on("PATCH", "/nodes/b").delay(millis(900));

    let (_spotdrain, sent) = burst(&stack).await;

    let evicted = until_eviction_answered(&stack, "web", 201).await.at;
    let cordoned = until_cordon(&stack, "b").await.at;
    // On a slow machine the limit of the wait may come first.
    assert!(evicted >= cordoned.min(sent + secs(2)));
}

#[tokio::test]
async fn a_cordon_that_is_never_answered_holds_its_burst_for_two_seconds_only() {
    let stack = Stack::builder().proxied().start().await;
    stack.proxy().on("PATCH", "/nodes/b").hang();

    let (_spotdrain, sent) = burst(&stack).await;

    let eviction = until_eviction_answered(&stack, "web", 201).await;
    assert!(eviction.at >= sent + secs(2));
    assert!(!stack.nodes().get("b").await.is_cordoned());
}
