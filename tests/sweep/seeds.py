"""Solve notebook 13's problems with several seeds: ``python -m tests.sweep.seeds`` writes data/seeds*.json."""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from ritzlib import Subspace
from ritzlib.compendium.runs import Solve
from ritzlib.testbed import PROBLEMS
from tests.sweep.batch import values_of, write_report
from tests.sweep.identical import SYSTEMS

SEEDS = 3
NAMES = ("ring", "rotors", "helium", "hydrogen", "simplex", "ellipse", "hopping")
LONG_TOL = 4e-6  # of one more run on the ring, so small that the solver trains a second stage


def solve_case(name: str, seed: int, tol: float | None = None) -> dict[str, Any]:
    """One solve with default settings. Its worst error and bar are relative to the largest exact level."""
    case = SYSTEMS[name]() if name in SYSTEMS else PROBLEMS[name].reference
    result = Solve(case.problem, case.k, Subspace(tol=tol)).compute(seed, "cpu", checkpoint=None)
    errors, bars, _ = case.score(result.eigenvalues, result.errors)
    row = {"problem": name, "dim": case.problem.domain.dim, "k": case.k, "tol": tol, "seed": seed}
    row |= {"error": errors.max(), "bar": bars.max(), "ratio": (errors / bars).max()}
    return row | {"converged": result.converged, "seconds": result.record["seconds"]}


def report(names: Iterable[str], output: str, **others: Callable[[], dict[str, Any]]) -> None:
    """Solve each named problem with each seed, make the `others` calls, and write the rows to data/`output`."""
    calls = {f"{name}-{seed}": partial(solve_case, name, seed) for seed, name in product(range(SEEDS), names)}
    write_report({"rows": values_of(others | calls, Path("build/seeds"), str)}, Path("data") / output, indent=1)


def main() -> None:
    report(SYSTEMS, "seeds_identical.json")
    report(NAMES, "seeds.json", long_ring=partial(solve_case, "ring", 0, LONG_TOL))


if __name__ == "__main__":
    main()
