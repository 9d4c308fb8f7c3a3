//! A warning at the very end of a queue that is full of other instances' events.

use std::time::Duration;

use stack::prelude::*;

use super::{judge_no_pod_lost, titled};
use crate::contenders::Contender;
use crate::options::Options;
use crate::report::{Figure, Outcome};
use crate::stage::{PODS_PER_NODE, Stage, add_pods};
use crate::trial::Trial;

pub async fn run(options: &Options, latency: Duration) -> Outcome {
    let messages = options.scaled(5000, 10);
    let title = format!("a warning behind {messages} foreign messages");
    let mut outcome = titled(&title, latency);
    // The floor reads no queue.
    for contender in options.among(&[Contender::Spotdrain]) {
        let stage = Stage::start(latency).await;
        for run in 0..options.runs(3) {
            let doomed = stage.add_workers(&format!("node-{run}"), 1).await;
            add_pods(&stage.plane, &doomed, secs(30)).await;
            let backlog: Vec<_> = (0..messages).map(foreign_notice).collect();
            let trial = Trial::prepare(options, contender, &stage, &doomed).await;
            let warned = trial.warn_behind(&backlog);
            let sample = warned.signals(PODS_PER_NODE).await;
            outcome.add(contender, warned.finish(sample));
            stage.remove_workers(&doomed).await;
        }
    }

    if latency.is_zero() {
        let cordon = outcome.figure(Contender::Spotdrain, Figure::LastCordon);
        outcome.at_most(2.0, "cordoned within {} s", cordon);
    }
    judge_no_pod_lost(&mut outcome);
    outcome
}

/// The events of a Spot instance's life, each for an instance that no cluster has.
fn foreign_notice(index: usize) -> Notice {
    let instance = new_instance_id();
    match index % 5 {
        0 => notice::state_change(&instance, "running"),
        1 => notice::rebalance(&instance),
        2 => notice::spot_warning(&instance),
        3 => notice::state_change(&instance, "shutting-down"),
        _ => notice::state_change(&instance, "terminated"),
    }
}
