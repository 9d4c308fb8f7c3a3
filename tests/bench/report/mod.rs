//! What a run found: as Markdown for people, and serialized for programs.

mod figures;
mod outcome;
mod table;

use std::process::Command;
use std::time::Duration;

use serde::Serialize;
use stack::prelude::Timestamp;
use stack::{in_repository, tool};

pub use self::figures::{Figure, NEVER, Sample};
pub use self::outcome::Outcome;
use self::outcome::Verdict;
use crate::contenders::commit_of_nth;
use crate::host::{Hardware, first_line};
use crate::options::Options;
use crate::scenarios::Scenario;

#[derive(Serialize)]
pub struct Report {
    started: Timestamp,
    scale: f64,
    hardware: Hardware,
    versions: Vec<String>,
    scenarios: Vec<Section>,
}

#[derive(Serialize)]
pub struct Section {
    scenario: String,
    /// With its set-up.
    took_seconds: u64,
    #[serde(flatten)]
    outcome: Outcome,
}

impl Report {
    pub fn new(options: &Options) -> Self {
        let mut git = Command::new("git");
        git.current_dir(in_repository(".")).args(["describe", "--always", "--dirty"]);
        let version_of = |name| first_line(Command::new(tool(name)).arg("--version"));
        let mut versions = vec![
            format!("spotdrain {}", first_line(&mut git)),
            version_of("kube-apiserver"),
            version_of("etcd").replace(" Version:", ""),
        ];
        let nth = options.nth.as_deref().map(commit_of_nth);
        versions.extend(nth.map(|commit| format!("aws-node-termination-handler {commit}")));
        Self {
            started: Timestamp::now(),
            scale: options.scale,
            hardware: Hardware::read(),
            versions,
            scenarios: Vec::new(),
        }
    }

    pub fn add(&mut self, scenario: Scenario, outcome: Outcome, took: Duration) -> &Section {
        self.scenarios.push(Section {
            scenario: scenario.to_string(),
            took_seconds: took.as_secs(),
            outcome,
        });
        self.scenarios.last().unwrap()
    }

    pub fn has_miss(&self) -> bool {
        self.count(Verdict::Miss) > 0
    }

    pub fn heading(&self) -> String {
        let Hardware { cpu, cores, memory_gib, kernel, load_average } = &self.hardware;
        format!(
            "{cores} cores of {cpu}, {memory_gib:.0} GiB, Linux {kernel}; load {load_average} at \
             the start.\n{}. Scale {}.",
            self.versions.join(", "),
            self.scale,
        )
    }

    pub fn summary(&self) -> String {
        let seconds: u64 = self.scenarios.iter().map(|ran| ran.took_seconds).sum();
        format!(
            "Goals: {} passed, {} missed, {} not judged. The run took {} min {} s.",
            self.count(Verdict::Pass),
            self.count(Verdict::Miss),
            self.count(Verdict::NotJudged),
            seconds / 60,
            seconds % 60,
        )
    }

    fn count(&self, verdict: Verdict) -> usize {
        let goals = self.scenarios.iter().flat_map(|ran| &ran.outcome.goals);
        goals.filter(|goal| goal.verdict == verdict).count()
    }
}
