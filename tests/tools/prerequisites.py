"""What ./dev cannot install itself, checked before any long step."""

import os
import shlex
import shutil
import subprocess
from importlib.util import find_spec

from . import CHECKOUT
from .report import DevError


def require_rust() -> None:
    if not shutil.which("cargo"):
        raise DevError("cargo is not on PATH: install Rust with rustup, then open a new shell")
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if not _succeeds([*compiler, "--version"]):
        raise DevError(
            f"the C compiler `{compiler[0]}` does not run: install one with"
            " `apt install build-essential`, `dnf install gcc` or `xcode-select --install`"
        )


def require_cargo_command(command: str, *, component: str) -> None:
    if not _succeeds(["cargo", command, "--version"]):
        raise DevError(f"{component} is missing: run `rustup component add {component}`")


def require_venv() -> None:
    if not (find_spec("venv") and find_spec("ensurepip")):
        raise DevError("this Python cannot make virtual environments: `apt install python3-venv`")


def _succeeds(command: list[str]) -> bool:
    try:
        return (
            subprocess.run(command, cwd=CHECKOUT, capture_output=True, check=False).returncode == 0
        )
    except OSError:
        return False
