//! `--replace-first`: delete the Machine, then detach it from its MachineSet.

use std::time::{Duration, Instant};

use futures::future::join_all;
use stack::prelude::*;

use super::*;

const DEPLOYMENT_LABEL: &str = "cluster.x-k8s.io/deployment-name";

fn replacing_first(stack: &Stack) -> Launch {
    stack.spotdrain().args(&["--replace-first"])
}

fn machine_set_of(machine: &Object) -> Option<&str> {
    let mut owners = machine["metadata"]["ownerReferences"].as_array()?.iter();
    owners.find(|owner| owner["kind"] == "MachineSet")?["name"].as_str()
}

/// Waits until the MachineSet of `old` has another Machine, and says whether `old` was still there.
async fn until_replaced(stack: &Stack, old: &Object) -> bool {
    eventually(&format!("{} is replaced", old.name()), async || {
        let machines = stack.machines().list().await;
        let is_old = |machine: &Object| machine.uid() == old.uid();
        let is_new = |new: &Object| !is_old(new) && machine_set_of(new) == machine_set_of(old);
        machines.iter().any(is_new).then(|| machines.iter().any(is_old))
    })
    .await
}

/// Waits until the old Machines are gone, and checks that each left one successor and no orphan.
async fn assert_replaced_one_for_one(stack: &Stack, old: &[Object]) {
    for machine in old {
        until_retired(stack, machine).await;
        until_replaced(stack, machine).await;
    }
    let machines = stack.machines().list().await;
    assert_eq!(machines.len(), old.len(), "{machines:#?}");
    for machine in &machines {
        assert!(!machine.is_deleting() && machine_set_of(machine).is_some());
    }
    let mut scalings = stack.management().writes();
    scalings.retain(|write| ["machinesets", "machinedeployments"].contains(&&*write.resource));
    assert!(scalings.is_empty(), "{scalings:#?}");
}

/// The one Machine of a MachineSet that has a selector of its own and no MachineDeployment.
async fn machine_of_a_bare_set(stack: &Stack, like: &Object) -> Object {
    let sets = stack.objects(MACHINE_SET);
    let mut spec = sets.get(machine_set_of(like).unwrap()).await["spec"].clone();
    let labels = json!({"cluster.x-k8s.io/cluster-name": "prod", "team": "batch"});
    spec["selector"] = json!({"matchLabels": labels});
    spec["template"]["metadata"] = json!({"labels": labels});
    sets.create(json!({"metadata": {"name": "bare", "labels": labels}, "spec": spec})).await;
    eventually("the bare set's Machine has a Node", async || {
        let mut machines = stack.machines().list().await.into_iter();
        machines.find(|new| machine_set_of(new) == Some("bare") && new.node_name().is_some())
    })
    .await
}

#[tokio::test]
async fn the_replacement_exists_while_a_budget_still_holds_the_old_machine() {
    let stack = with_reconcilers().await;
    let mut old = machine_deployment("workers").create(&stack).await;
    old.push(machine_of_a_bare_set(&stack, &old[0]).await);
    for machine in &old {
        held_pod(&stack, machine.name(), machine.name(), 1).await;
    }
    let spotdrain = replacing_first(&stack).start().await;

    for machine in &old {
        warn(&stack, machine);
        assert!(until_replaced(&stack, machine).await);
        let detached = stack.machines().get(machine.name()).await;
        assert!(detached.is_deleting());
        assert_eq!(machine_set_of(&detached), None);
        assert_eq!(detached.label("cluster.x-k8s.io/cluster-name"), Some("prod"));
    }

    assert!(signalled(&stack).is_empty());
    for machine in &old {
        lower_budget(&stack, machine.name(), 0).await;
        until_drained(&spotdrain, machine, 1).await;
    }
    assert_replaced_one_for_one(&stack, &old).await;
}

#[tokio::test]
async fn a_kill_between_the_two_steps_leaves_a_plain_deletion_that_a_restart_can_still_speed_up() {
    let stack = with_budgets().reconcilers().proxied().start().await;
    let mut old = machine_deployment("left").create(&stack).await;
    old.extend(machine_deployment("resumed").create(&stack).await);
    for machine in &old {
        held_pod(&stack, machine.name(), machine.name(), 1).await;
    }
    let (left, resumed) = (&old[0], &old[1]);
    let mut spotdrain = replacing_first(&stack).start().await;

    for machine in &old {
        let patches = stack.proxy().on("PATCH", &format!("/machines/{}", machine.name()));
        let detaching = patches.with_body("ownerReferences").hang();
        warn(&stack, machine);
        detaching.reached().await;
    }
    spotdrain.kill();
    stack.proxy().lift_all();

    for machine in &old {
        let now = stack.machines().get(machine.name()).await;
        assert!(now.is_deleting());
        assert_eq!(machine_set_of(&now), machine_set_of(machine));
    }
    lower_budget(&stack, left.name(), 0).await;
    stack.pods().remove(left.name()).await;
    assert!(!until_replaced(&stack, left).await, "Cluster API alone replaces it");

    spotdrain.restart().await;
    assert!(until_replaced(&stack, resumed).await);
    lower_budget(&stack, resumed.name(), 0).await;
    assert_replaced_one_for_one(&stack, &old).await;
}

/// Also the measurement, which asserts no speed:
/// `./dev test --test e2e -- by_default_the_replacement --nocapture`.
#[tokio::test]
async fn by_default_the_replacement_is_requested_only_once_the_old_machine_is_gone() {
    let stack = Stack::builder().reconcilers().start().await;

    let by_default = time_replacements(&stack, "default", stack.spotdrain()).await;
    let first = time_replacements(&stack, "first", replacing_first(&stack)).await;

    println!(
        "From a Spot warning to the new Machine, for a Node whose {PODS} pods stop in {SHUTDOWN:?}."
    );
    println!("The stand-in provider ends an instance at once; the real one adds to the default.");
    for (name, runs) in [("default", &by_default), ("--replace-first", &first)] {
        let times: Vec<_> =
            runs.iter().map(|run| format!("{:5.2} s", run.time.as_secs_f64())).collect();
        println!("{name:>16}: {}", times.join("  "));
    }
    assert!(by_default.iter().all(|run| !run.overlapped));
}

const RUNS: u32 = 3;
const PODS: u32 = 3;
const SHUTDOWN: Duration = secs(10);

struct Run {
    time: Duration,
    /// The old Machine was still there.
    overlapped: bool,
}

async fn time_replacements(stack: &Stack, name: &str, launch: Launch) -> Vec<Run> {
    let mut doomed = Vec::new();
    for run in 0..RUNS {
        let old = machine_deployment(&format!("{name}-{run}")).create(stack).await.remove(0);
        for index in 0..PODS {
            let web = pod(&format!("{}-{index}", old.label(DEPLOYMENT_LABEL).unwrap()));
            web.on(old.name()).stops_in(SHUTDOWN).create(stack).await;
        }
        doomed.push(old);
    }
    let _spotdrain = launch.start().await;
    // The runs overlap to save time, but start far enough apart not to be a burst.
    let runs = join_all(doomed.iter().zip(0..).map(|(old, run)| async move {
        tokio::time::sleep(secs(2) * run).await;
        let sent = Instant::now();
        warn(stack, old);
        let overlapped = until_replaced(stack, old).await;
        Run { time: sent.elapsed(), overlapped }
    }))
    .await;
    stack.aws.until_queue_is_empty().await;
    runs
}
