//! Sends the warning, follows what comes of it, and judges the end.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::select_all;
use stack::prelude::*;

use crate::scene::{LEDGER_GRACE, Scene};
use crate::timeline::Timeline;

/// What is left of the two minutes when the warning is sent. It puts the ledger's shutdown
/// just before the second pass of Cluster API's own drain, 20 s in, which then finds the Node empty.
const TIME_LEFT: Duration = secs(30);

/// spotdrain's default: every shutdown is to end this long before the deadline.
const MARGIN: Duration = secs(5);

/// Allows for Cluster API to need two more passes.
const WAIT_FOR_REPLACEMENT: Duration = secs(60);

/// Whether the Node was emptied in time and its Machine replaced.
pub async fn play(scene: &Scene) -> bool {
    let stack = &scene.stack;
    scene.describe();
    let warning = notice::spot_warning(scene.doomed.instance_id()).with_time_left(TIME_LEFT);
    let deadline = warning.deadline();
    println!(
        "\nEC2 gives two minutes. To keep this short, the warning is back-dated by {:?}.\n\
         The ledger's last moment is {:?} before the deadline: its grace and a margin of {MARGIN:?}.\n",
        notice::WARNING_PERIOD - TIME_LEFT,
        LEDGER_GRACE + MARGIN,
    );

    let mut timeline = Timeline::begin(stack, &scene.doomed, deadline).await;
    let mut changes =
        select_all([NODE, POD, MACHINE, BUDGET].map(|kind| stack.objects(kind).watch()));
    let follow = async {
        while !timeline.is_complete() {
            timeline.observe(changes.next().await.expect("a watch never ends"));
        }
    };
    let following = tokio::time::timeout(TIME_LEFT + WAIT_FOR_REPLACEMENT, follow);
    _ = tokio::join!(scene.moto.put_event(&warning), following);

    println!("\nspotdrain's own log:\n{}\n", scene.spotdrain.output());
    judge(scene, &timeline, deadline).await
}

async fn judge(scene: &Scene, timeline: &Timeline, deadline: Timestamp) -> bool {
    let Some(emptied_at) = timeline.emptied_at else {
        let left = scene.stack.pods_on(scene.doomed.name()).await;
        let names: Vec<_> = left.iter().map(Object::name).collect();
        println!("FAILED: the Node was not emptied. Still on it: {}.", names.join(", "));
        return false;
    };
    let to_spare = deadline.duration_since(emptied_at).as_secs_f64();
    if to_spare < 0.0 {
        println!("FAILED: the Node was emptied {:.1} s after the deadline.", -to_spare);
        return false;
    }
    println!("Every pod got its SIGTERM, and the Node was empty with {to_spare:.1} s to spare.");
    if !timeline.is_complete() {
        println!("FAILED: the Machine was not replaced, or a pod does not run elsewhere.");
    }
    timeline.is_complete()
}
