"""Tools that come ready-made, from PyPI and conda-forge."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from . import HERE, prerequisites
from .cache import Tool, cache_folder
from .process import check


@dataclass(frozen=True)
class PyPI(Tool):
    """A virtual environment that holds exactly requirements/<name>.txt."""

    # None stands for the Python that runs ./dev.
    python: Tool | None

    @property
    def requirements(self) -> Path:
        return HERE / "requirements" / f"{self.name}.txt"

    def recipe(self) -> list[str]:
        python = self.python.folder() if self.python else Path(sys.executable).resolve()
        return [str(python), self.requirements.read_text(encoding="utf-8")]

    def install(self, folder: Path) -> None:
        if self.python:
            python = self.python.ensure() / "bin/python3"
        else:
            prerequisites.require_venv()
            python = Path(sys.executable)
        check([python, "-I", "-m", "venv", folder])
        pip = ["-I", "-m", "pip", "--disable-pip-version-check", "install", "--quiet", "--no-deps"]
        check([folder / "bin/python", *pip, "--requirement", self.requirements])


RATTLER = PyPI("rattler", python=None)


@dataclass(frozen=True)
class CondaForge(Tool):
    specs: tuple[str, ...]

    def recipe(self) -> list[str]:
        return list(self.specs)

    def install(self, folder: Path) -> None:
        python = RATTLER.ensure() / "bin/python"
        index_cache = cache_folder() / "conda-index"
        check([python, "-I", HERE / "conda_install.py", folder, index_cache, *self.specs])
