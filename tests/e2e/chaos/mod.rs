//! Waves of notices under faults drawn from a seed, held to the same checks as each single fault.
//!
//! `SPOTDRAIN_CHAOS_SEED` and `SPOTDRAIN_CHAOS_ROUNDS` choose another run; `./dev chaos` sets both.
//! A seed fixes the notices, the faults and their order, but not how the processes interleave.

mod mishap;
mod plan;

use futures::future::join_all;
use stack::prelude::*;

use self::mishap::World;
use self::plan::{Move, Planner, Round, VICTIMS};
use crate::faults::scene::{Victim, until_indexed};

/// Fixed, so that a change is not failed by a run that it has nothing to do with.
const SEED: u64 = 1;
/// Enough for every mishap to strike once.
const ROUNDS: u64 = 4;
/// No override is due sooner after a warning: a pod's last moment, less the clock's step.
const BUDGETS_HOLD: std::time::Duration = secs(85 - mishap::CLOCK_STEP.cast_unsigned());

#[tokio::test]
async fn under_random_faults_no_notice_is_lost_no_bystander_is_touched_and_no_deadline_is_missed() {
    let seed = setting("SPOTDRAIN_CHAOS_SEED", SEED);
    println!("chaos: seed {seed}");
    let mut planner = Planner::new(seed);
    let mut world = World::start().await;
    let mut sent = 0;
    for number in 1..=setting("SPOTDRAIN_CHAOS_ROUNDS", ROUNDS) {
        let round = planner.next_round();
        println!("chaos: round {number}: {:?}", round.mishaps().collect::<Vec<_>>());
        let victims = world.scene.victims(&format!("r{number}n"), VICTIMS).await;
        sent += play(&mut world, &round, &victims).await;
        check(&mut world, &victims).await;
        clear_away(&world, &victims).await;
    }
    println!("chaos: seed {seed}: all is well after {sent} messages");
}

/// Returns how many messages it sent.
async fn play(world: &mut World, round: &Round, victims: &[Victim]) -> usize {
    let protected = &victims[..round.protected];
    join_all(protected.iter().map(|victim| world.scene.protect(victim))).await;
    until_indexed(&world.spotdrain, victims.len()).await;
    let mut sent = 0;
    for (pause, next) in &round.moves {
        tokio::time::sleep(*pause).await;
        match *next {
            Move::Strike(mishap) => world.strike(mishap),
            Move::Send(message, victim) => {
                world.scene.aws.send_body(message.body(&victims[victim]));
                sent += 1;
            }
        }
    }
    world.heal().await;
    join_all(protected.iter().map(|victim| world.scene.release(victim))).await;
    sent
}

async fn check(world: &mut World, victims: &[Victim]) {
    for victim in victims {
        world.scene.until_evacuated(victim).await;
        for pod in &victim.pods {
            let signal = world.scene.kubelet().signal(pod).unwrap();
            let is_due = signal.at >= victim.warning.time() + BUDGETS_HOLD;
            assert!(signal.was_eviction() || is_due, "too soon: {signal:?}");
        }
    }
    world.scene.assert_no_harm(&mut world.spotdrain).await;
}

/// As Cluster API would. Every evacuation must then close, or a long run would pile them up.
async fn clear_away(World { scene, spotdrain, .. }: &World, victims: &[Victim]) {
    join_all(victims.iter().map(async |victim| {
        scene.nodes().remove(&victim.name).await;
        scene.machines().remove(&victim.name).await;
    }))
    .await;
    until_indexed(spotdrain, 0).await;
    spotdrain.until_metric("spotdrain_open_interruptions", &[], 0).await;
}

fn setting(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| {
        text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number"))
    })
}
