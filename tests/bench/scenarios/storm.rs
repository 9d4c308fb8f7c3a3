//! Many warnings at once: 200 beside the peers, and 1,000 for how the cost grows.

use std::time::Duration;

use futures::future::join_all;
use stack::secs;

use super::{contenders_at, judge_against_floor, judge_no_pod_lost, titled, turns};
use crate::contenders::Contender::{self, Baseline, Floor, Nth, Spotdrain};
use crate::options::Options;
use crate::report::{Figure, Outcome, Sample};
use crate::stage::{PODS_PER_NODE, Stage, add_pods};
use crate::trial::Trial;

const STORM_NODES: usize = 200;
/// Few enough that the API server's own work does not hide the round trips.
const STORM_NODES_WITH_LATENCY: usize = 50;
const STORM_STOP_TIME: Duration = secs(10);
/// Ten workers hold them back, and each spends its time waiting for pods to stop.
const MOSTLY_WAITING: &[Contender] = &[Baseline, Nth];

/// The flood is this many storms.
const FLOOD_GROWTH: usize = 5;
/// Without an allowance for noise, exactly linear growth would miss every other time.
const NOISE: f64 = 1.1;

#[derive(Clone, Copy)]
struct Storm {
    nodes: usize,
    stop_time: Duration,
    latency: Duration,
}

pub async fn run(options: &Options, latency: Duration) -> Outcome {
    let nodes = if latency.is_zero() {
        STORM_NODES
    } else {
        STORM_NODES_WITH_LATENCY
    };
    let storm = Storm {
        nodes: options.scaled(nodes, 2),
        stop_time: STORM_STOP_TIME,
        latency,
    };
    let title = format!(
        "{} warnings at once, {PODS_PER_NODE} pods each that take {STORM_STOP_TIME:?} to stop",
        storm.nodes
    );
    let mut outcome = titled(&title, latency);
    for _ in 0..options.runs(1) {
        for turn in turns(&contenders_at(options, latency), MOSTLY_WAITING) {
            for (contender, sample) in turn.iter().zip(storm.meet(options, &turn).await) {
                outcome.add(contender, sample);
            }
        }
    }

    if latency.is_zero() {
        judge_against_floor(&mut outcome, 1.25);
        let calls = outcome.figure(Spotdrain, Figure::Calls);
        let per_pod = calls.map(|calls| calls / storm.pods() as f64);
        outcome.at_most(2.0, "at most {} calls a pod", per_pod);
    }
    judge_no_pod_lost(&mut outcome);
    outcome
}

pub async fn run_flood(options: &Options) -> Outcome {
    let few = options.scaled(STORM_NODES, 2);
    let many = few * FLOOD_GROWTH;
    let mut outcome = Outcome::new(format!(
        "{many} warnings at once, beside {few}; {PODS_PER_NODE} pods each that stop at once"
    ));
    let row = |contender: Contender, nodes: usize| format!("{contender}, {nodes} warnings");
    let mut contenders = options.among(Contender::WITHOUT_PEERS);
    // No goal needs the floor here, and it would double the longest scenario.
    contenders.retain(|&contender| contender != Floor || options.names(Floor));
    for _ in 0..options.runs(1) {
        for &contender in &contenders {
            for nodes in [few, many] {
                // With a stop time, only the longer run would share the API server with the
                // kubelet's removals, and not even the floor would grow linearly.
                let storm = Storm {
                    nodes,
                    stop_time: Duration::ZERO,
                    latency: Duration::ZERO,
                };
                let sample = storm.meet(options, &[contender]).await.remove(0);
                outcome.add(row(contender, nodes), sample);
            }
        }
    }

    let (small, large) = (row(Spotdrain, few), row(Spotdrain, many));
    let lost = outcome.figure(&large, Figure::Lost);
    outcome.at_most(0.0, "no pod lost", lost);
    let linear = FLOOD_GROWTH as f64;
    let time = outcome.ratio(&large, &small, Figure::LastSignal);
    let goal = format!("{linear} × the warnings take at most {{}} × the time");
    outcome.at_most(linear * NOISE, &goal, time);
    let memory = outcome.ratio(&large, &small, Figure::Memory);
    outcome.at_most(linear, "and at most {} × the memory", memory);
    outcome
}

impl Storm {
    fn pods(self) -> usize {
        self.nodes * PODS_PER_NODE
    }

    /// Each contender gets a control plane of its own, and no clock starts until all are set up.
    async fn meet(self, options: &Options, contenders: &[Contender]) -> Vec<Sample> {
        let stages = join_all(contenders.iter().map(async |_| {
            let stage = Stage::start(self.latency).await;
            let doomed = stage.add_workers("node", self.nodes).await;
            add_pods(&stage.plane, &doomed, self.stop_time).await;
            (stage, doomed)
        }))
        .await;
        let places = contenders.iter().zip(&stages);
        let trials =
            places.map(|(&one, (stage, doomed))| Trial::prepare(options, one, stage, doomed));
        join_all(join_all(trials).await.into_iter().map(async |trial| {
            let warned = trial.warn();
            let sample = warned.signals(self.pods()).await;
            warned.until_drained().await;
            warned.finish(sample)
        }))
        .await
    }
}
