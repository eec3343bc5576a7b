"""Times how long `mdp` takes to read ten million transitions, beside a bare read of the same file.

The peer only fills its columns. `mdp` also numbers the labels, groups the rows and validates the model, and is charged
its `seconds.read`. The last line is a small model, timed from process start to exit.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.dont_write_bytecode = True

import numpy as np  # noqa: E402
import polars as pl  # noqa: E402

import workloads  # noqa: E402


def best_time(call: Callable[[], object], repeat: int) -> float:
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def load_arrays(path: Path) -> object:
    with np.load(path) as archive:
        return [archive[name] for name in archive.files]


def write_files(folder: Path, scale: float) -> dict[Path, Callable[[Path], object]]:
    model = workloads.generate("garnet", 0, scale)
    model.save(folder / "model.npz")
    pair = np.repeat(np.arange(len(model.state)), np.diff(model.p.indptr))
    integers = pl.DataFrame({"state": model.state[pair], "action": model.action[pair], "next_state": model.p.indices,
                             "probability": model.p.data, "reward": model.reward[pair]})
    texts = integers.with_columns(pl.format("cell {}", "state").alias("state"),
                                  pl.format("move {}", "action").alias("action"),
                                  pl.format("cell {}", "next_state").alias("next_state"))
    files: dict[Path, Callable[[Path], object]] = {folder / "model.npz": load_arrays}
    for name, table in (("integers", integers), ("texts", texts)):
        table.write_parquet(folder / f"{name}.parquet")
        table.write_csv(folder / f"{name}.csv")
        files |= {folder / f"{name}.parquet": pl.read_parquet, folder / f"{name}.csv": pl.read_csv}
    return files


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--repeat", type=int, default=5)
    args = parser.parse_args()
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for path, read in write_files(Path(scratch), args.scale).items():
            command = [args.binary, "solve", path, "--horizon", "1", "-o", Path(scratch) / "out.npz", "--json"]
            runs = (subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout for _ in range(args.repeat))
            ours = min(json.loads(run)["seconds"]["read"] for run in runs)
            theirs = best_time(partial(read, path), args.repeat)
            worst = max(worst, ours / theirs)
            print(f"{path.name:18} mdp {ours:6.3f} s  bare read {theirs:6.3f} s  {ours / theirs:4.1f} times as long")
        small = Path(scratch) / "small.csv"
        subprocess.run([args.binary, "example", "gridworld", "-o", small], stdout=subprocess.DEVNULL, check=True)
        solve = partial(subprocess.run, [args.binary, "solve", small, "--gamma", "0.99"], stdout=subprocess.DEVNULL)
        print(f"a small model, whole process: {1000 * best_time(solve, 50):.1f} ms")
    return 0 if worst <= 2 else 1


if __name__ == "__main__":
    sys.exit(main())
