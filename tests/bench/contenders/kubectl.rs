//! The baseline: `kubectl drain`, with the worker count and the settings that NTH gives its library.

use std::sync::Arc;

use stack::{Process, Workdir, tool};
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::stage::Stage;

const WORKERS: usize = 10;
const DRAIN_FLAGS: [&str; 4] =
    ["--force", "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=120s"];

pub struct Kubectl {
    drains: JoinSet<()>,
    workdir: Workdir,
}

impl Kubectl {
    pub async fn prepare(stage: &Stage) -> Self {
        let kubectl = Self { drains: JoinSet::new(), workdir: Workdir::new("kubectl") };
        kubectl.workdir.write("kubeconfig", &stage.kubeconfig());
        // This fills its cache of discovery, which a long-running handler would have too.
        let ran = kubectl.command().arg("api-resources").output().await;
        let ran = ran.expect("cannot start kubectl");
        let complaint = String::from_utf8_lossy(&ran.stderr);
        assert!(ran.status.success(), "kubectl failed: {complaint}");
        kubectl
    }

    pub fn drain(&mut self, nodes: impl Iterator<Item = String>) {
        let workers = Arc::new(Semaphore::new(WORKERS));
        for node in nodes {
            let (workers, mut command) = (workers.clone(), self.command());
            command.args(["drain", &node]).args(DRAIN_FLAGS);
            self.drains.spawn(async move {
                let _worker = workers.acquire().await;
                let ran = command.output().await.expect("cannot start kubectl");
                if !ran.status.success() {
                    let complaint = String::from_utf8_lossy(&ran.stderr);
                    eprintln!("bench: kubectl drain {node} failed: {complaint}");
                }
            });
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::from(Process::command(&tool("kubectl"), &self.workdir));
        command.arg("--kubeconfig=kubeconfig").kill_on_drop(true);
        command
    }
}
