"""Times `mdp solve` beside the fastest peer on shapes of model that the main benchmark does not have."""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

sys.dont_write_bytecode = True

import numpy as np  # noqa: E402

import run  # noqa: E402
from workloads import Model, all_pairs, assemble, random_rows  # noqa: E402

PEERS = ["quantecon mpi-5", "quantecon mpi-60", "scipy inexact-pi", "storm vi"]


def deterministic(rng: np.random.Generator) -> Model:
    """A random graph in which each action has one successor."""
    return assemble(*random_rows(rng, 200_000, 4, 1), 0.99)


def acyclic(rng: np.random.Generator) -> Model:
    """Every step leads a little further along, and the last state ends the process."""
    states = 300_000
    state, action, _, probability, reward = random_rows(rng, states, 3, 4)
    successor = np.minimum(state[:, None] + rng.integers(1, 2000, probability.shape), states - 1)
    return assemble(state, action, successor, probability, -np.abs(reward), (successor != states - 1) * 1.0)


def dense(rng: np.random.Generator) -> Model:
    """Every action can lead to every state."""
    state, action, _, probability, reward = random_rows(rng, 1500, 5, 1500)
    return assemble(state, action, np.broadcast_to(np.arange(1500), probability.shape), probability, reward, 0.99)


def wide(rng: np.random.Generator) -> Model:
    """One state with a million actions, among a thousand with two."""
    state, action = all_pairs(1001, 2)
    state, action = np.append(np.zeros(1_000_000, int), state[2:]), np.append(np.arange(1_000_000), action[2:])
    _, _, _, probability, reward = random_rows(rng, len(state), 1, 3)
    return assemble(state, action, rng.integers(1001, size=probability.shape), probability, reward, 0.95)


def patient(rng: np.random.Generator) -> Model:
    """Random successors at gamma 0.99999, with rewards of the size that keeps values near 1."""
    model = assemble(*random_rows(rng, 100_000, 4, 8), 0.99999)
    return replace(model, reward=model.reward * 1e-4)


SHAPES: list[Callable[[np.random.Generator], Model]] = [deterministic, acyclic, dense, wide, patient]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("only", nargs="*", help="names of shapes (default: all)")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeat", type=int, default=3)
    args = parser.parse_intermixed_args()
    ratios = []
    for shape in (shape for shape in SHAPES if not args.only or shape.__name__ in args.only):
        model, job = shape(np.random.default_rng(args.seed)), run.Job("solve", shape.__name__, 2, PEERS)
        with tempfile.TemporaryDirectory() as scratch:
            ours, _, answer = run.time_mdp(args.binary.resolve(), job, model, Path(scratch), args.repeat)
        peers = PEERS[-1:] if np.max(model.gamma) == 1 else PEERS[:-1]
        results = run.time_peers(peers, model, args.repeat).items()
        seconds, peer = min((time, peer) for peer, (time, theirs) in results if abs(theirs - answer).max() < 1e-4)
        ratios.append(seconds / ours)
        print(f"{shape.__name__:14} mdp {ours:7.3f} s  {peer:18} {seconds:7.3f} s  {ratios[-1]:6.1f}x", flush=True)
    return 0 if min(ratios) >= 2 else 1


if __name__ == "__main__":
    sys.exit(main())
