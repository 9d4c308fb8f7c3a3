//! A temporary folder for one part's files and logs, kept only if the test fails.

use std::path::{Path, PathBuf};
use std::{fs, thread};

use tempfile::TempDir;

pub struct Workdir {
    part: &'static str,
    folder: TempDir,
}

impl Workdir {
    pub fn new(part: &'static str) -> Self {
        let folder = TempDir::with_prefix(format!("spotdrain-{part}-")).unwrap();
        Self { part, folder }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, contents: &str) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, contents).unwrap();
        path
    }
}

impl Drop for Workdir {
    fn drop(&mut self) {
        if thread::panicking() {
            self.folder.disable_cleanup(true);
            eprintln!("logs of {}: {}", self.part, self.path().display());
        }
    }
}

/// The lines of a file that another process is writing, less an unfinished last one.
pub(crate) fn whole_lines(path: &Path) -> Vec<String> {
    let bytes = fs::read(path).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let whole = text.rsplit_once('\n').map_or("", |(whole, _)| whole);
    whole.lines().map(str::to_owned).collect()
}

pub(crate) fn tail(path: &Path, count: usize) -> String {
    let lines = whole_lines(path);
    lines[lines.len().saturating_sub(count)..].join("\n")
}
