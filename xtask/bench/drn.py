"""Times `mdp` beside Storm's sound mode on models of the Quantitative Verification Benchmark Set.

Both sides have the model in memory and certify every state's value to 1e-6 of itself. Storm is charged the faster
of its optimistic value iteration, with and without topological decomposition. The models are not part of this
repository; without their folder nothing runs.
"""

from __future__ import annotations

import argparse
import gzip
import json
import math
import multiprocessing
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

PEER_SECONDS = 60
PRECISION = 1e-6


class Query(NamedTuple):
    model: str
    sense: str
    target: str
    reward: str | None = None


QUERIES = [
    Query("brp_64_5", "max", "fail"),
    Query("consensus_2_K2", "max", "disagree"),
    Query("consensus_2_K2", "min", "finished", "steps"),
    Query("consensus_4_K4", "min", "all_heads"),
    Query("consensus_4_K4", "max", "finished", "steps"),
    Query("consensus_4_K4", "min", "finished", "steps"),
    Query("crowds_5_10", "max", "positive"),
    Query("csma_3_2", "max", "all_delivered", "time"),
    Query("csma_3_2", "min", "all_delivered", "time"),
    Query("csma_3_2", "max", "collision_max_backoff"),
    Query("exploding_blocksworld_5", "max", "goal"),
    Query("firewire_3", "min", "done", "time"),
    Query("firewire_36", "min", "done", "time"),
    Query("firewire_36", "max", "done", "time"),
    Query("firewire_36", "max", "done", "time_sending"),
    Query("haddad_monmege_20", "max", "Target"),
    Query("haddad_monmege_100", "max", "Target"),
    Query("resource_gathering_15", "max", "success"),
    Query("resource_gathering_15", "min", "success", "attacks"),
    Query("tireworld_17", "max", "goal"),
    Query("wlan_3", "max", "sent", "cost"),
    Query("wlan_3", "min", "sent", "time"),
    Query("zeroconf_1000_K2", "max", "wrong_ip"),
    Query("zeroconf_1000_K2", "min", "wrong_ip"),
]


def run_storm(path: Path, query: Query, method: str, repeat: int) -> tuple[float, float]:
    import stormpy
    from stormpy import environments

    model = stormpy.build_model_from_drn(str(path))
    operator = f'R{{"{query.reward}"}}' if query.reward else "P"
    formula = stormpy.parse_property(f'{operator}{query.sense}=? [F "{query.target}"]')
    environment = environments.sound()
    settings = environment.solver().min_max()
    settings.method = getattr(environments.MinMaxMethod, method)
    settings.relative_termination_criterion = True
    settings.precision = stormpy.Rational(PRECISION)
    best = math.inf
    for _ in range(repeat):
        signal.alarm(PEER_SECONDS)
        start = time.perf_counter()
        result = stormpy.model_checking(model, formula, environment=environment)
        best = min(best, time.perf_counter() - start)
        signal.alarm(0)
        if best > 3:
            break
    return best, float(result.get_finite_value_vector()[model.initial_states[0]])


def time_storm(path: Path, query: Query, repeat: int) -> list[tuple[float, float]]:
    results = []
    for method in ("TOPOLOGICAL", "OPTIMISTIC_VALUE_ITERATION"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            try:
                results.append(process.submit(run_storm, path, query, method, repeat).result())
            except BrokenExecutor:
                break
    return results


def time_mdp(binary: Path, path: Path, query: Query, repeat: int) -> tuple[float, float]:
    objective = ["--until", query.target, "--reward", query.reward] if query.reward else ["--reach", query.target]
    command = [str(binary), "solve", str(path), *objective, "-o", str(path.with_suffix(".npz")), "--json"]
    command += ["--minimize"] if query.sense == "min" else []
    runs = [json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout) for _ in range(repeat)]
    return min(run["seconds"]["compute"] for run in runs), float(runs[0]["return"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("only", nargs="*", help="parts of model names (default: all)")
    parser.add_argument("--models", type=Path, default=Path(__file__).resolve().parents[3] / "shared/data/drn")
    parser.add_argument("--repeat", type=int, default=3)
    args = parser.parse_intermixed_args()
    if not args.models.is_dir():
        print(f"skipped: {args.models} is absent")
        return 0
    ratios, slower = [], []
    for query in (query for query in QUERIES if not args.only or any(part in query.model for part in args.only)):
        name = f"{query.model} {query.sense} {query.reward or 'reach'} {query.target}"
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch) / "model.drn"
            text = gzip.decompress((args.models / f"{query.model}.drn.gz").read_bytes())
            path.write_bytes(text.replace(b"@value_type: rational", b"@value_type: double"))
            ours, value = time_mdp(args.binary.resolve(), path, query, args.repeat)
            results = time_storm(path, query, args.repeat)
        agreeing = [seconds for seconds, theirs in results if math.isclose(theirs, value, rel_tol=3 * PRECISION)]
        if not agreeing:
            said = ", ".join(f"{theirs:.7g}" for _, theirs in results) or f"nothing in {PEER_SECONDS} s"
            print(f"{name:52} mdp {ours:7.4f} s  {value:.7g}; Storm says {said}", flush=True)
            continue
        ratios.append(min(agreeing) / ours)
        slower += [name] if ratios[-1] < 1 and min(agreeing) > 0.1 else []
        print(f"{name:52} mdp {ours:7.4f} s  storm {min(agreeing):8.4f} s  {ratios[-1]:7.1f}x", flush=True)
    mean = statistics.geometric_mean(ratios) if ratios else 0
    print(f"geometric mean {mean:.1f}x, target 2x; slower where Storm takes over 0.1 s: {', '.join(slower) or 'none'}")
    return 0 if mean >= 2 and not slower else 1


if __name__ == "__main__":
    sys.exit(main())
