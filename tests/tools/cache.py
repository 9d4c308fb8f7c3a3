"""Installs each tool once, into a cache that all checkouts share.

A tool's folder is named after a digest of its recipe, so a changed pin gets a new folder and
never disturbs a run that uses the old one. Environments cannot be moved once made, so a
folder is filled in place, under a lock, and counts only once it holds a marker.
"""

from __future__ import annotations

import fcntl
import hashlib
import os
import platform
import shutil
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .report import say


def cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("SPOTDRAIN_CACHE") or caches / "spotdrain").expanduser().resolve()


@dataclass(frozen=True)
class Tool(ABC):
    name: str

    @abstractmethod
    def recipe(self) -> list[str]:
        """Everything that decides what gets installed."""

    @abstractmethod
    def install(self, folder: Path) -> None:
        """Fills an empty folder. Programs go in its bin/."""

    def folder(self) -> Path:
        recipe = "\0".join([sys.platform, platform.machine(), *self.recipe()])
        return cache_folder() / f"{self.name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"

    def ensure(self) -> Path:
        """Returns the tool's folder, after installing it if need be."""
        folder = self.folder()
        marker = folder / ".complete"
        if marker.exists():
            return folder
        with _locked(folder, self.name):
            if not marker.exists():
                say(f"installing {self.name} into {folder}")
                started = time.monotonic()
                if folder.exists():
                    shutil.rmtree(folder)
                folder.mkdir()
                self.install(folder)
                marker.touch()
                say(f"installed {self.name} in {time.monotonic() - started:.0f} s")
        return folder


@dataclass(frozen=True)
class Toolbox(Tool):
    """One folder of links to chosen paths in the folders of other tools."""

    contents: dict[Tool, tuple[str, ...]]

    def recipe(self) -> list[str]:
        return [
            str(tool.folder() / path) for tool, paths in self.contents.items() for path in paths
        ]

    def install(self, folder: Path) -> None:
        for tool, paths in self.contents.items():
            for path in paths:
                link = folder / path
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to((tool.folder() / path).resolve(strict=True))

    def ensure(self) -> Path:
        for tool in self.contents:
            tool.ensure()
        return super().ensure()


@contextmanager
def _locked(folder: Path, name: str) -> Iterator[None]:
    locks = folder.parent / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / folder.name).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say(f"waiting for another ./dev that is installing {name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
