//! Child processes that never outlive the test, however it ends.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use super::workdir::{Workdir, tail, whole_lines};
use crate::wait::{Sighting, eventually};

pub struct Process {
    name: String,
    child: Child,
    log: PathBuf,
    watchdog: Option<Watchdog>,
}

impl Process {
    /// A command that sees none of the developer's credentials, kubeconfig or proxies.
    pub fn command(program: &Path, workdir: &Workdir) -> Command {
        let mut command = Command::new(std::path::absolute(program).unwrap());
        command
            .current_dir(workdir.path())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", workdir.path())
            .env("AWS_EC2_METADATA_DISABLED", "true");
        command
    }

    /// Starts one of the Go programs that `./dev` installs.
    pub fn go_tool(name: &str, workdir: &Workdir, args: &[String]) -> Self {
        let mut command = Self::command(&super::tool(name), workdir);
        // Collecting garbage less often saves a sixth of their start-up.
        command.args(args).env("GOGC", "400");
        Self::spawn(name, command, workdir)
    }

    /// Starts `command`, adding all its output to `<name>.log`.
    pub fn spawn(name: &str, mut command: Command, workdir: &Workdir) -> Self {
        let log = workdir.path().join(format!("{name}.log"));
        let output = File::options().create(true).append(true).open(&log).unwrap();
        let child = command
            .stdin(Stdio::null())
            .stdout(output.try_clone().unwrap())
            .stderr(output)
            // Ctrl-C is for the parent, which then stops its children in order.
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        let watchdog = Watchdog::new(["kill", "-9", &child.id().to_string()]);
        Self { name: name.to_owned(), child, log, watchdog: Some(watchdog) }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().unwrap()?;
        // Its ID is free for another process now.
        self.watchdog = None;
        Some(status)
    }

    /// Takes a name such as `SIGTERM`. The shell sends it: the crates that could do so turn on a
    /// feature of `libc`, and with that every dependency is built a second time.
    pub fn signal(&mut self, signal: &str) {
        if self.exit_status().is_none() {
            let kill = format!("kill -s {} {}", signal.trim_start_matches("SIG"), self.id());
            let status = Command::new("/bin/sh").args(["-c", &kill]).status();
            assert!(status.unwrap().success(), "`{kill}` failed");
        }
    }

    pub fn kill(&mut self) {
        self.watchdog = None;
        _ = self.child.kill();
        _ = self.child.wait();
    }

    /// [`eventually`], but fails at once if the process exits.
    pub async fn until<S: Sighting>(
        &mut self,
        what: &str,
        mut probe: impl AsyncFnMut() -> S,
    ) -> S::Seen {
        eventually(&format!("{} {what}", self.name), async || {
            if let Some(status) = self.exit_status() {
                panic!("{} ended ({status}):\n{}", self.name, tail(&self.log, 15));
            }
            probe().await
        })
        .await
    }

    pub async fn until_it_prints(&mut self, text: &str) {
        let log = self.log.clone();
        let printed = async || whole_lines(&log).iter().any(|line| line.contains(text));
        self.until(&format!("prints {text:?}"), printed).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Runs a command if this process is killed before the value is dropped.
///
/// A shell waits on a pipe that only we hold open. Unlike `PR_SET_PDEATHSIG`, that needs no
/// `unsafe` and works on macOS.
pub(crate) struct Watchdog(Child);

impl Watchdog {
    pub fn new(command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        let shell = Command::new("/bin/sh")
            .args(["-c", r#"read -r line; "$@""#, "watchdog"])
            .args(command)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn();
        Self(shell.expect("cannot start /bin/sh"))
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
