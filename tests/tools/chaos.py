"""./dev chaos: the tests' own chaos run, many times as long."""

from __future__ import annotations

import secrets

from . import options
from .report import say

ROUNDS = 100
CARGO_TEST_ARGUMENTS = ["--test", "e2e", "--", "chaos::", "--nocapture"]


def environment(arguments: list[str]) -> dict[str, str]:
    seed = options.number(arguments, "--seed", least=0)
    if seed is None:
        seed = secrets.randbits(32)
    say(f"for the same notices and faults again: ./dev chaos --seed {seed}")
    return {"SPOTDRAIN_CHAOS_SEED": str(seed), "SPOTDRAIN_CHAOS_ROUNDS": str(ROUNDS)}
