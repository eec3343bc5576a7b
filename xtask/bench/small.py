"""Times one solve of a small model through the library, beside the fastest of QuantEcon's methods and layouts.

Each side draws its own models: 4 actions, 5 random successors each, gamma 0.95.
"""

from __future__ import annotations

import subprocess
import sys
import time

sys.dont_write_bytecode = True

import numpy as np  # noqa: E402
from quantecon.markov import DiscreteDP  # noqa: E402

from workloads import assemble, random_rows  # noqa: E402


def quantecon(states: int) -> float:
    models = [assemble(*random_rows(np.random.default_rng(seed), states, 4, 5), 0.95) for seed in range(30)]
    sparse = [DiscreteDP(m.reward, m.p, 0.95, m.state, m.action) for m in models]
    dense = [DiscreteDP(m.reward.reshape(states, 4), m.p.toarray().reshape(states, 4, states), 0.95) for m in models]
    times = []
    for problems, method in [(problems, method) for problems in (sparse, dense) for method in ("pi", "mpi")] * 3:
        start = time.perf_counter()
        for problem in problems:
            problem.solve(method, epsilon=2e-6)
        times.append((time.perf_counter() - start) / len(problems))
    return min(times)


def main() -> int:
    ratios = []
    for states in (10, 30, 100, 500):
        command = ["cargo", "bench", "--quiet", "--package", "mdp-tests", "--bench", "sizes", "--", "small", str(states)]
        ours, theirs = float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout), quantecon(states)
        ratios.append(theirs / ours)
        print(f"{states:4} states  mdp {1e6 * ours:7.1f} us  quantecon {1e6 * theirs:7.1f} us  {ratios[-1]:5.1f}x")
    return 0 if min(ratios) >= 5 else 1


if __name__ == "__main__":
    sys.exit(main())
