//! What the stack takes from the machine that it runs on.

pub(crate) mod http;
pub(crate) mod locks;
pub(crate) mod process;
pub(crate) mod workdir;

use std::path::{Path, PathBuf};

/// The folder that `./dev` installs the real programs and Cluster API's CRDs into.
pub(crate) fn tools() -> PathBuf {
    std::env::var_os("SPOTDRAIN_TOOLS")
        .expect(
            "SPOTDRAIN_TOOLS is not set: run `./dev test`, which installs the tools and sets it",
        )
        .into()
}

/// The path of a program that `./dev` installs, such as `kubectl`.
pub fn tool(name: &str) -> PathBuf {
    let path = tools().join("bin").join(name);
    assert!(path.exists(), "{} is missing: run `./dev tools`", path.display());
    path
}

/// A path in the repository, such as `infra/cloudformation/spotdrain.yaml`.
pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}
