//! Steps the wall clock of spotdrain alone, through `wall_clock.c`. Only Linux preloads it.

use std::fs;

use stack::in_repository;
use stack::prelude::*;
use tempfile::TempDir;
use tokio::process::Command;

pub struct WallClock(TempDir);

impl WallClock {
    pub async fn build() -> Self {
        let clock = Self(TempDir::new().unwrap());
        // Through a shell, because CC may hold arguments too.
        let compiled = Command::new("/bin/sh")
            .args(["-c", r#"${CC:-cc} -shared -fPIC -o "$0" "$1" -ldl"#])
            .arg(clock.file("wall_clock.so"))
            .arg(in_repository("tests/e2e/faults/wall_clock.c"))
            .status();
        assert!(compiled.await.unwrap().success());
        clock
    }

    pub fn given_to(&self, launch: Launch) -> Launch {
        launch
            .env("LD_PRELOAD", &self.file("wall_clock.so"))
            .env("WALL_CLOCK_OFFSET", &self.file("offset"))
    }

    /// Puts it this many seconds ahead of the true time.
    pub fn set_offset(&self, seconds: i64) {
        fs::write(self.file("next"), seconds.to_string()).unwrap();
        fs::rename(self.file("next"), self.file("offset")).unwrap();
    }

    fn file(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }
}
