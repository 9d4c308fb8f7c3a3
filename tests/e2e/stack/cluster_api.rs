use stack::prelude::*;

#[tokio::test]
async fn cluster_api_drains_a_deleted_machines_node_and_its_machine_set_replaces_it() {
    let stack = Stack::builder().reconcilers().start().await;
    let old = machine_deployment("workers").create(&stack).await.remove(0);
    pod("web").on(old.name()).create(&stack).await;
    pod("logs").on(old.name()).of_daemon_set("logs").create(&stack).await;

    stack.machines().delete(old.name()).await;

    let signal = stack.kubelet().until_signalled("web").await;
    assert!(signal.was_eviction());
    assert!(stack.nodes().get(old.name()).await.is_cordoned());
    assert!(stack.provider().until_ended(old.instance_id()).await > signal.at);
    stack.nodes().until_gone(old.name()).await;
    let new = eventually("another Machine has a Node", async || {
        let mut machines = stack.machines().list().await.into_iter();
        machines.find(|machine| machine.uid() != old.uid() && machine.node_name().is_some())
    })
    .await;
    assert_ne!(new.instance_id(), old.instance_id());
    assert!(stack.kubelet().signal("logs").is_none());
    assert!(stack.management().calls().is_empty(), "Cluster API's calls passed for spotdrain's");
}

#[tokio::test]
async fn cluster_api_reaches_a_separate_workload_cluster_past_the_proxys_faults() {
    let stack = Stack::builder().reconcilers().separate_workload().proxied().start().await;
    stack.workload().proxy().on_any().fail(500, "InternalError", "only for spotdrain");
    let given = node("given").create(&stack).await;

    let adopted = machine("given").on(&given).create(&stack).await;
    let launched = machine("launched").create(&stack).await;

    assert_eq!(adopted.instance_id(), given.instance_id());
    assert_eq!(stack.nodes().get("launched").await.instance_id(), launched.instance_id());
    assert!(stack.management().nodes().list().await.is_empty());
}

#[tokio::test]
async fn the_fixtures_are_valid_under_v1beta1() {
    fixtures_are_valid(V1Beta1).await;
}

#[tokio::test]
async fn the_fixtures_are_valid_under_v1beta2() {
    fixtures_are_valid(V1Beta2).await;
}

async fn fixtures_are_valid(version: CapiVersion) {
    let stack = Stack::builder().cluster_api(version).start().await;
    let (a, booting) = (node("a").create(&stack).await, new_instance_id());

    let pool = machine_pool("pool").instance(a.instance_id()).create(&stack).await;
    machine("a").on(&a).of_pool(&pool).create(&stack).await;
    machine("b").booting(&booting).create(&stack).await;
    machine_deployment("workers").create(&stack).await;
    aws_machine("spot").spot_market_options().market_type("Spot").create(&stack).await;
    drain_rule("last").for_app("db").for_clusters("env", "prod").order(9).create(&stack).await;
    cluster("other").paused().without_secret().create(&stack).await;
    stack.machines().delete("a").await;

    let deleted = stack.machines().get("a").await;
    assert!(deleted.is_deleting());
    assert_eq!(deleted["apiVersion"], format!("cluster.x-k8s.io/{}", version.name()));
    assert_eq!((deleted.node_name(), deleted.instance_id()), (Some("a"), a.instance_id()));
    assert_eq!(stack.objects(AWS_MACHINE).get("b").await.instance_id(), booting);
}
