"""Solve the inseparable problems with several seeds: ``python -m tests.sweep.seeds`` writes data/seeds.json."""

from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from ritzlib import Subspace
from ritzlib.compendium.runs import Solve
from ritzlib.testbed import PROBLEMS
from tests.sweep.batch import values_of, write_report

SEEDS = 3
NAMES = ("ring", "rotors", "helium", "hydrogen", "simplex", "ellipse", "hopping")
LONG_TOL = 4e-6  # of one more run on the ring, so small that the solver trains a second stage


def solve_benchmark(name: str, seed: int, tol: float | None = None) -> dict[str, Any]:
    """One solve with default settings. Its worst error and bar are relative to the largest exact level."""
    benchmark = PROBLEMS[name]
    result = Solve(benchmark.problem, benchmark.k, Subspace(tol=tol)).compute(seed, "cpu", checkpoint=None)
    errors, bars, _ = benchmark.reference.score(result.eigenvalues, result.errors)
    row = {"problem": name, "dim": benchmark.dim, "k": benchmark.k, "tol": tol, "seed": seed}
    row |= {"error": errors.max(), "bar": bars.max(), "ratio": (errors / bars).max()}
    return row | {"converged": result.converged, "seconds": result.record["seconds"]}


def main() -> None:
    calls = {"ring-long": partial(solve_benchmark, "ring", 0, LONG_TOL)}
    for seed, name in product(range(SEEDS), NAMES):
        calls[f"{name}-{seed}"] = partial(solve_benchmark, name, seed)
    write_report({"rows": values_of(calls, Path("build/seeds"), str)}, Path("data/seeds.json"), indent=1)


if __name__ == "__main__":
    main()
