//! aws-node-termination-handler (NTH) in queue mode, from a binary that the user brings.

use std::fs;
use std::path::{Path, absolute};

use stack::prelude::*;
use stack::{Process, Workdir};

use super::Sqs;
use crate::stage::{Stage, Worker};

/// A worker for every Node of the storm, and a rate limit that it never reaches.
pub const TUNED: &[&str] = &["--workers=200", "--kube-api-qps=1000", "--kube-api-burst=2000"];

const MANAGED_TAG: &str = "aws-node-termination-handler/managed";

/// NTH knows only in-cluster configuration, whose files have a fixed place. In a mount namespace
/// of its own they can be put there without touching the machine's.
const AS_IF_IN_A_POD: &str = r#"
    account=/var/run/secrets/kubernetes.io/serviceaccount
    mount -n -t tmpfs tmpfs /var/run && mkdir -p $account && cp token ca.crt $account && exec "$@"
"#;

pub struct Nth {
    pub process: Process,
    _workdir: Workdir,
}

impl Nth {
    pub async fn start(
        binary: &Path,
        flags: &[&str],
        stage: &Stage,
        sqs: &Sqs,
        doomed: &[Worker],
    ) -> Self {
        for Worker { name, instance } in doomed {
            sqs.aws.describe_instance(instance, name, MANAGED_TAG);
        }
        let workdir = Workdir::new("nth");
        workdir.write("token", &stage.token());
        let certificate = stage.plane.folder().join("serving.crt");
        fs::copy(certificate, workdir.path().join("ca.crt")).unwrap();
        let server = stage.server();
        let (_, port) = server.rsplit_once(':').unwrap();

        let mut command = Process::command(Path::new("/usr/bin/env"), &workdir);
        command
            .args(["unshare", "--map-root-user", "--mount"])
            .args(["sh", "-c", AS_IF_IN_A_POD, "sh"])
            .arg(absolute(binary).unwrap())
            .args(["--enable-sqs-termination-draining", "--node-name=elsewhere"])
            .args(["--queue-url", &sqs.queue_url(), "--aws-region", REGION])
            // This one endpoint serves all its AWS clients. Queue mode reads no metadata, but the
            // default is the real address.
            .args(["--aws-endpoint", sqs.endpoint()])
            .args(["--metadata-url", sqs.endpoint()])
            .args(flags)
            .env("AWS_ACCESS_KEY_ID", "testing")
            .env("AWS_SECRET_ACCESS_KEY", "testing")
            .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", port);
        let mut process = Process::spawn("nth", command, &workdir);
        let polls = async || !sqs.aws.calls_to("ReceiveMessage").is_empty();
        process.until("polls the queue", polls).await;
        Self { process, _workdir: workdir }
    }
}

/// The commit that Go stamps into a binary that is built in a git checkout.
pub fn commit_of(binary: &Path) -> String {
    const STAMP: &[u8] = b"build\tvcs.revision=";
    const DIGITS: usize = 40;
    let bytes = fs::read(binary).unwrap_or_default();
    let mut stamps = bytes.windows(STAMP.len() + DIGITS);
    let commit = stamps.find_map(|window| window.strip_prefix(STAMP));
    String::from_utf8_lossy(commit.unwrap_or(b"unknown")).into_owned()
}
