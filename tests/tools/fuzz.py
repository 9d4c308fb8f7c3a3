"""./dev fuzz: libFuzzer on the message parser. The target is in tests/fuzz."""

from __future__ import annotations

import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from . import CHECKOUT, options, prerequisites
from .cache import Tool
from .process import check, run
from .report import DevError

SOURCE = CHECKOUT / "tests/fuzz"
MANIFEST = SOURCE / "Cargo.toml"
WORK = CHECKOUT / ".cache/fuzz"
DEFAULT_SECONDS = 60
# Twice what the target lets the parser keep of one.
LONGEST_MESSAGE = 32 * 1024
# A message that takes longer than this to parse would hold up all others.
SECONDS_FOR_ONE_MESSAGE = 10


@dataclass(frozen=True)
class Crate(Tool):
    version: str

    def recipe(self) -> list[str]:
        return [self.version]

    def install(self, folder: Path) -> None:
        # It only starts other programs, so optimising it would be time lost.
        flags = ["--quiet", "--locked", "--debug"]
        check(["cargo", "install", *flags, "--root", folder, f"{self.name}@{self.version}"])


CARGO_FUZZ = Crate("cargo-fuzz", "0.13.2")


def fuzz(arguments: list[str]) -> int:
    seconds = options.number(arguments, "--seconds", least=1) or DEFAULT_SECONDS
    prerequisites.require_rust()
    if not shutil.which(shlex.split(os.environ.get("CXX") or "c++")[0]):
        raise DevError("libFuzzer needs a C++ compiler: install g++ or clang")
    corpus = WORK / "corpus"
    corpus.mkdir(parents=True, exist_ok=True)
    return run(
        [
            CARGO_FUZZ.ensure() / "bin/cargo-fuzz",
            "run",
            f"--fuzz-dir={SOURCE}",
            f"--target-dir={WORK / 'target'}",
            # Sanitizers need a nightly Rust, and the parser has no unsafe code for them to check.
            "--sanitizer=none",
            "message",
            corpus,
            SOURCE / "seeds",
            "--",
            f"-max_total_time={seconds}",
            f"-timeout={SECONDS_FOR_ONE_MESSAGE}",
            f"-max_len={LONGEST_MESSAGE}",
            "-print_final_stats=1",
        ]
    )
