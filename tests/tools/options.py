"""The flags of a command."""

from __future__ import annotations

from .report import DevError


def number(arguments: list[str], flag: str, *, least: int) -> int | None:
    """Reads a command line that is empty, `FLAG N` or `FLAG=N`."""
    if not arguments:
        return None
    name, _, value = "=".join(arguments).partition("=")
    if name != flag or not (value.isascii() and value.isdigit()) or int(value) < least:
        raise DevError(
            f"cannot make sense of `{' '.join(arguments)}`:"
            f" write `{flag} N`, with a whole number from {least} up"
        )
    return int(value)
