//! Several notices for one instance.

use stack::fixtures::worker::Treatment::*;
use stack::fixtures::worker::*;
use stack::prelude::*;

use super::{REBOOT, closing, minutes, scheduled, stack_with_machines, unpaced, until_said};
use crate::hooks::until_completed;

#[tokio::test]
async fn a_warning_a_hook_and_a_state_change_are_one_interruption_in_any_order() {
    let stack = stack_with_machines().await;
    let orders = [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
    let mut workers = Vec::new();
    for [a, b, c] in orders {
        workers.push(worker(&format!("order-{a}{b}{c}")).create(&stack).await);
    }
    let spotdrain = stack.spotdrain().start().await;

    for (worker, order) in workers.iter().zip(orders) {
        let reclaim = [
            notice::spot_warning(worker.id()).ago(secs(2)),
            notice::terminate_hook(worker.id()).ago(secs(1)),
            notice::state_change(worker.id(), "shutting-down"),
        ];
        for wanted in ["recorded", "duplicate"] {
            for position in order {
                let outcome = spotdrain.outcome_of(&stack.aws, &reclaim[position]).await;
                assert_eq!(outcome, wanted, "notice {position} of {}", worker.name());
            }
        }
        until_completed(&stack, &reclaim[1]).await;
        until_said(&spotdrain, "evacuation ended", worker).await;
    }

    expect(&workers.iter().map(|worker| (worker, Replaced)).collect::<Vec<_>>()).await;
    for message in ["evacuation started", "evacuation ended", "Machine deleted", "hook completed"] {
        assert_eq!(spotdrain.logged(message, &[]).len(), orders.len(), "{message}");
    }
    spotdrain.until_metric("spotdrain_interruptions_total", &[], 6).await;
}

#[tokio::test]
async fn the_strongest_action_and_earliest_deadline_apply_and_each_kind_withdraws_only_itself() {
    let stack = stack_with_machines().await;
    let overtaken = worker("overtaken").protected().create(&stack).await;
    let reclaimed = worker("reclaimed").protected().create(&stack).await;
    let at_risk = worker("at-risk").protected().create(&stack).await;
    let restarted = worker("restarted").create(&stack).await;
    let spotdrain = unpaced(&stack).await.start().await;
    let send = async |notice: &Notice| spotdrain.outcome_of(&stack.aws, notice).await;

    send(&scheduled(&overtaken, REBOOT, minutes(30))).await;
    overtaken.until_eviction_is_refused().await;
    send(&notice::spot_warning(overtaken.id()).with_time_left(secs(6))).await;
    assert!(!stack.kubelet().until_signalled("overtaken").await.was_eviction());

    let reboot = scheduled(&reclaimed, REBOOT, minutes(30)).ago(secs(5));
    send(&reboot).await;
    send(&notice::spot_warning(reclaimed.id()).ago(secs(2))).await;
    send(&closing(&reboot)).await;
    send(&notice::state_change(reclaimed.id(), "running")).await;
    reclaimed.release().await;

    let reboot = scheduled(&at_risk, REBOOT, minutes(30)).ago(secs(5));
    send(&notice::rebalance(at_risk.id())).await;
    send(&reboot).await;
    at_risk.until_eviction_is_refused().await;
    send(&closing(&reboot)).await;

    send(&notice::state_change(restarted.id(), "running")).await;
    let earlier_stop = notice::state_change(restarted.id(), "stopped").ago(secs(30));
    assert_eq!(send(&earlier_stop).await, "stale");

    expect(&[
        (&overtaken, Replaced),
        (&reclaimed, Replaced),
        (&at_risk, Marked),
        (&restarted, LeftAlone),
    ])
    .await;
}
