"""What ./dev tells its user. All of it goes to stderr: stdout is for results."""

import sys


class DevError(Exception):
    """Ends ./dev with one line that names the cause and, where there is one, the cure."""


def say(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)
