//! A Deployment leaves one Node through a budget that lets one pod go at a time.

use std::time::Duration;

use futures::future::join_all;
use stack::prelude::*;

use super::{judge_against_floor, judge_no_pod_lost, turns};
use crate::contenders::Contender::{self, Baseline, Nth, NthTuned, Spotdrain};
use crate::observers::{Observer, Replicas};
use crate::options::Options;
use crate::report::{Figure, Outcome, Sample};
use crate::stage::{Stage, Worker};
use crate::trial::Trial;

const START_TIME: Duration = secs(1);
/// They sleep for 5 s after each refusal.
const MOSTLY_WAITING: &[Contender] = &[Baseline, Nth, NthTuned];

pub async fn run(options: &Options) -> Outcome {
    let replicas = options.scaled(12, 3);
    let mut outcome = Outcome::new(format!(
        "{replicas} replicas that take {START_TIME:?} to start, through `maxUnavailable: 1`"
    ));
    for _ in 0..options.runs(1) {
        for turn in turns(&options.among(Contender::ALL), MOSTLY_WAITING) {
            for (contender, sample) in turn.iter().zip(meet(options, &turn, replicas).await) {
                outcome.add(contender, sample);
            }
        }
    }

    judge_against_floor(&mut outcome, 1.15);
    judge_no_pod_lost(&mut outcome);
    let unavailable = outcome.figure(Spotdrain, Figure::MostUnavailable);
    outcome.at_most(1.0, "never more than {} pod unavailable", unavailable);
    let calls = outcome.figure(Spotdrain, Figure::Calls);
    outcome.at_most(149.0, "under 150 calls", calls);
    outcome
}

async fn meet(options: &Options, contenders: &[Contender], replicas: usize) -> Vec<Sample> {
    let stages = join_all(contenders.iter().map(|_| set_up(replicas))).await;
    let places = contenders.iter().zip(&stages);
    let trials = places.map(async |(&contender, (stage, doomed))| {
        let all_serve = |seen: &Replicas| seen.serving.len() == replicas;
        let observer = Observer::start(&stage.plane.pods(), all_serve).await;
        let trial = Trial::prepare(options, contender, stage, doomed).await;
        (trial, observer)
    });
    let trials = join_all(trials).await.into_iter();
    join_all(trials.map(async |(trial, observer)| {
        let warned = trial.warn();
        let sample = warned.signals(replicas).await;
        warned.until_drained().await;
        let unavailable = observer.notes().most_unavailable;
        warned.finish(sample.with(Figure::MostUnavailable, unavailable as f64))
    }))
    .await
}

async fn set_up(replicas: usize) -> (Stage, Vec<Worker>) {
    let stage = Stage::with_controllers().await;
    let doomed = stage.add_workers("doomed", 1).await;
    deployment("web")
        .replicas(replicas as u32)
        .pods(|pod| pod.starts_in(START_TIME))
        .create(&stage.plane)
        .await;
    budget("web").max_unavailable(1).create(&stage.plane).await;
    stage.add_workers("spare", 1).await;
    (stage, doomed)
}
