//! The benchmark. Run it with `./dev bench`; `docs/performance.md` has the method.
//!
//! ```text
//! scenarios/   fill a Stage (a real control plane), run Trials on it, and judge the goals
//! trial.rs     one contender, one queue, one batch of warnings; all seen from outside
//! contenders/  the floor, spotdrain, kubectl drain, aws-node-termination-handler
//! network/     added latency, and many workload clusters out of one API server
//! report/      figures and goals, as tables and as JSON
//! ```

mod contenders;
mod host;
mod network;
mod observers;
mod options;
mod report;
mod scenarios;
mod stage;
mod trial;

use std::fs;
use std::process::ExitCode;
use std::time::Instant;

use tokio::signal::unix::{SignalKind, signal};

use crate::options::Options;
use crate::report::Report;

const INTERRUPTED: u8 = 130;

#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::from_command_line();
    let mut interrupt = signal(SignalKind::interrupt()).expect("cannot listen for Ctrl-C");
    let mut terminate = signal(SignalKind::terminate()).expect("cannot listen for SIGTERM");
    // Dropping a scenario stops every program in it.
    tokio::select! {
        code = run(&options) => code,
        _ = interrupt.recv() => ExitCode::from(INTERRUPTED),
        _ = terminate.recv() => ExitCode::from(INTERRUPTED),
    }
}

async fn run(options: &Options) -> ExitCode {
    let mut report = Report::new(options);
    // Saved from the start, so that a bad path shows at once and a later failure loses nothing.
    let save = |report: &Report| {
        if let Some(file) = &options.json {
            let json = serde_json::to_string_pretty(report).unwrap() + "\n";
            if let Err(error) = fs::write(file, json) {
                Options::refuse(&format!("cannot write {}: {error}", file.display()));
            }
        }
    };
    save(&report);
    println!("{}", report.heading());

    for scenario in options.scenarios() {
        eprintln!("bench: running {scenario}");
        let start = Instant::now();
        let outcome = scenario.run(options).await;
        println!("\n{}", report.add(scenario, outcome, start.elapsed()));
        save(&report);
    }

    println!("\n{}", report.summary());
    if report.has_miss() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}
