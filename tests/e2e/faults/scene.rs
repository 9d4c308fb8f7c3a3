//! Nodes to interrupt, one to leave alone, and what must hold for them whatever fails.

use std::ops::Deref;

use futures::future::join_all;
use stack::StackBuilder;
use stack::prelude::*;

const BYSTANDER: &str = "bystander";
const PODS_ON_A_VICTIM: usize = 2;

pub struct Scene {
    pub stack: Stack,
    /// A Node, its Machine and its pod, as they were made.
    bystanders: [Object; 3],
}

/// A Node with a Machine of the same name, and pods that stop at once.
pub struct Victim {
    pub name: String,
    pub instance: String,
    pub pods: Vec<String>,
    /// Dated when the victim was made, and not sent yet.
    pub warning: Notice,
}

impl Deref for Scene {
    type Target = Stack;

    fn deref(&self) -> &Stack {
        &self.stack
    }
}

impl Scene {
    pub async fn start(builder: StackBuilder) -> Self {
        let stack = builder.cluster_api(V1Beta2).start().await;
        let node = node(BYSTANDER).create(&stack).await;
        let machine = machine(BYSTANDER).on(&node).create(&stack).await;
        let pod = pod(BYSTANDER).on(BYSTANDER).create(&stack).await;
        Self { stack, bystanders: [node, machine, pod] }
    }

    pub async fn victim(&self, name: &str) -> Victim {
        self.victim_with_pods(name, PODS_ON_A_VICTIM).await
    }

    pub async fn victims(&self, prefix: &str, count: usize) -> Vec<Victim> {
        let one = async |index| self.victim(&format!("{prefix}{index}")).await;
        join_all((0..count).map(one)).await
    }

    pub async fn victim_with_pods(&self, name: &str, count: usize) -> Victim {
        let node = node(name).create(&self.stack).await;
        machine(name).on(&node).create(&self.stack).await;
        let pods: Vec<_> = (0..count).map(|index| format!("{name}-{index}")).collect();
        for one in &pods {
            pod(one).on(name).app(name).create(&self.stack).await;
        }
        Victim {
            name: name.to_owned(),
            instance: node.instance_id().to_owned(),
            pods,
            warning: notice::spot_warning(node.instance_id()),
        }
    }

    /// Gives its pods a budget that allows nothing until [`release`](Self::release).
    pub async fn protect(&self, victim: &Victim) {
        let budget = budget(&victim.name).min_available(1);
        budget.create(&self.stack).await;
    }

    pub async fn release(&self, victim: &Victim) {
        let budget = self.objects(BUDGET).get(&victim.name).await;
        set_disruptions_allowed(&self.stack, &budget, victim.pods.len() as u32).await;
    }

    /// Rewrites the workload cluster's kubeconfig Secret.
    pub async fn set_workload_user(&self, user: User) {
        let kubeconfig = self.workload().kubeconfig(user);
        self.management().set_kubeconfig_secret("default", CLUSTER_NAME, &kubeconfig).await;
    }

    pub fn expire_workload_token(&self, user: User) {
        let calls = self.workload().proxy().on_any().by(user);
        calls.fail(401, "Unauthorized", "Unauthorized");
    }

    pub fn warn(&self, victim: &Victim) {
        self.aws.send(&victim.warning);
    }

    /// Leaves the victim cordoned, its message deleted, and its pods held by a budget.
    pub async fn begin_blocked_drain(&self, victim: &Victim) {
        self.protect(victim).await;
        self.warn(victim);
        self.until_cordoned(victim).await;
        self.until_machine_is_deleted(victim).await;
        self.aws.until_queue_is_empty().await;
    }

    /// A fault meets only new calls, so this ends the long poll that is already waiting.
    pub async fn until_a_receive_fails(&self) {
        let since = Timestamp::now();
        self.aws.send(&foreign_warning());
        eventually("a receive fails", async || {
            let receives = self.aws.calls_to("ReceiveMessage");
            receives.iter().any(|call| call.at > since && call.fault.is_some())
        })
        .await;
    }

    pub async fn until_cordoned(&self, victim: &Victim) {
        let is_recorded = |node: &Object| {
            node.is_cordoned()
                && node.taint("spotdrain/evacuating").is_some()
                && node.annotation("spotdrain/record").is_some()
        };
        self.nodes().until(&victim.name, "is cordoned", is_recorded).await;
    }

    pub async fn until_machine_is_deleted(&self, victim: &Victim) {
        self.machines().until(&victim.name, "is deleted", Object::is_deleting).await;
    }

    /// The notice was not lost, and the deadline was kept. Returns the time of the last signal.
    pub async fn until_evacuated(&self, victim: &Victim) -> Timestamp {
        let mut last = Timestamp::MIN;
        for pod in &victim.pods {
            let signal = self.kubelet().until_signalled(pod).await;
            assert!(signal.at < victim.warning.deadline(), "too late: {signal:?}");
            assert!(signal.grace > 0, "no time to stop: {signal:?}");
            last = last.max(signal.at);
        }
        self.until_cordoned(victim).await;
        self.until_machine_is_deleted(victim).await;
        last
    }

    /// [`until_evacuated`](Self::until_evacuated), and prints how long that took from `since`.
    pub async fn until_resumed(&self, victim: &Victim, since: Timestamp, after: &str) {
        let took = self.until_evacuated(victim).await.duration_since(since);
        println!("resumed: last signal {:.2} s after {after}", took.as_secs_f64());
    }

    pub fn assert_evicted(&self, victim: &Victim) {
        for pod in &victim.pods {
            let signal = self.kubelet().signal(pod).unwrap();
            assert!(signal.was_eviction(), "overridden: {signal:?}");
        }
    }

    /// No message is left, no bystander was touched, and spotdrain is well again.
    pub async fn assert_no_harm(&self, spotdrain: &mut Spotdrain) {
        self.aws.until_queue_is_empty().await;
        spotdrain.until_ready().await;
        for (kind, before) in [NODE, MACHINE, POD].into_iter().zip(&self.bystanders) {
            let now = self.objects(kind).get(BYSTANDER).await;
            assert_eq!(now.resource_version(), before.resource_version(), "{now:?}");
        }
        let output = spotdrain.output();
        assert_eq!(output.lines().find(|line| line.contains("panicked")), None);
    }
}

pub fn foreign_warning() -> Notice {
    notice::spot_warning(&new_instance_id())
}

pub async fn until_unready(spotdrain: &Spotdrain) {
    eventually("/readyz fails", async || !spotdrain.is_ready().await).await;
    assert!(spotdrain.is_healthy().await, "a restart would not help");
}

/// Waits until the watches have brought this many Nodes and Machines, beside the bystander.
pub async fn until_indexed(spotdrain: &Spotdrain, victims: usize) {
    for kind in ["node", "machine"] {
        let count = victims as u32 + 1;
        spotdrain.until_metric("spotdrain_indexed", &[("kind", kind)], count).await;
    }
}
