"""Run methods on problems with several seeds, and score them against the references."""

import json
import os
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import product
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from ritzlib import Method, Penalized, Problem, Result, Subspace
from ritzlib.compendium.executor import running, source_digest
from ritzlib.compendium.isolation import ProcessError
from ritzlib.compendium.runs import Solve, write_json
from ritzlib.numerics import checks
from ritzlib.numerics.digest import digest, method_fingerprint
from ritzlib.result.result import MAX_SEED
from ritzlib.solver import find_device
from ritzlib.testbed.problems import PROBLEMS, Benchmark

Outcome = dict[str, Any]  # of one run, as the cache keeps it

FROM_THE_RUN = ["converged", "seconds", "status", "message", "eigenvalues", "functions"]
COLUMNS = ["method", "problem", "seed", "error", "bar", "coverage", *FROM_THE_RUN]


def compare(
    methods: Mapping[str, Method | Subspace | Penalized],
    problems: Iterable[str] | Mapping[str, Benchmark] | None = None,
    seeds: int | Iterable[int] = 3,
    timeout: float | None = 1800,
    cache: str | os.PathLike[str] = "build/testbed",
    workers: int | None = None,
    scheduler: str = "",
    device: str = "cpu",
) -> pd.DataFrame:
    """Solve each problem by each method with each seed. A method is given the problem and k, never the reference.

    Parameters
    ----------
    methods : dict
        A `Method`, `Subspace` or `Penalized` for each name.
    problems : list of str or dict, default None
        Names in `PROBLEMS`, or a `Benchmark` of your own for each name. None is all of `PROBLEMS`.
    seeds : int or list of int, default 3
        How many, or which.
    timeout : float, default 1800
        Seconds for the whole process of one run, with its start and its error estimate. None sets no limit.
    cache : str or path, default "build/testbed"
        The folder that keeps each finished run. A run is made again if the problem, the method's settings, your
        code or ritzlib has changed, or if it failed or its file is damaged. A change in another package, or in a file
        that your code reads, goes unnoticed.
    workers : int, default None
        Runs at a time, each on one thread. None is one for each core, up to 8.
    scheduler : str, default ""
        A Dask scheduler's address, whose workers are used instead.
    device : str, default "cpu"

    Returns
    -------
    DataFrame
        One row a run. ``error`` and ``bar`` are the largest of the k, over the largest reference value. ``coverage`` is
        the share of the k errors that lie within their bars, allowing for the reference's digits. ``status`` is "ok",
        "raised", "overran" or "crashed", and ``message`` gives the cause or the doubts.

        ``seconds`` has one rule for every method: all that it needs to reach its eigenvalues counts, and work that
        serves only the error bars does not. So training counts, and so do the final integrals and Rayleigh–Ritz. The
        checks after them do not, nor does a `Method`'s referee, though its modes place the first points of those
        integrals. `Subspace` needs its bars to decide when to stop, so all of its time counts.

        ``functions`` is the number of trial functions from which the eigenvalues come: the m that a `Method` returns,
        the k networks of `Penalized`, and the largest basis or the network's outputs for `Subspace`. More functions
        lower the error without any training, so compare losses only at equal numbers.

    Examples
    --------
    >>> import tempfile
    >>> import ritzlib as rl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     runs = compare({"ours": rl.Subspace()}, ["interval"], seeds=1, cache=folder)
    >>> bool(runs.error[0] < 1e-8), runs.status[0], bool(runs.functions[0] > 4)
    (True, 'ok', True)
    """
    _check_methods(methods)
    benchmarks, seeds = _benchmarks(problems), _seeds(seeds)
    timeout = None if timeout is None else checks.number("timeout", timeout, positive=True)
    workers = None if workers is None else checks.integer("workers", workers)
    find_device("cpu" if scheduler else device)
    folder = Path(cache) / source_digest()
    folder.mkdir(parents=True, exist_ok=True)

    paths, jobs = {}, {}
    for (problem_name, benchmark), (name, method) in product(benchmarks.items(), methods.items()):
        problem, k = benchmark.problem, benchmark.k
        # The name keeps apart two problems that differ only at a scale which no run has found yet.
        identity = digest([method_fingerprint(method), problem_name, problem.fingerprint(), k, device])
        for seed in seeds:
            path = paths[name, problem_name, seed] = folder / f"{identity}-{seed}.json"
            jobs[path] = Solve(problem, k, method, seed)

    outcomes = {path: _stored(path, job.problem, timeout) for path, job in jobs.items()}
    missing = {path: partial(_solve, job, device) for path, job in jobs.items() if not outcomes[path]}
    with running(missing, workers, scheduler, isolated=True, timeout=timeout) as finished:
        for path, future in tqdm(finished, "runs", len(missing), disable=None, leave=False):
            try:
                outcomes[path] = future.result()
                write_json(outcomes[path], path)
            except ProcessError as error:
                outcomes[path] = dict(zip(("status", "message"), error.args))
    rows = [[*key, *_columns(outcomes[path], benchmarks[key[1]])] for key, path in paths.items()]
    return pd.DataFrame(rows, columns=COLUMNS)


def _solve(job: Solve, device: str) -> Outcome:
    result = job.compute(0, device, checkpoint=None)
    return {
        "status": "ok",
        "message": "; ".join(result.doubts),
        "converged": result.converged,
        "eigenvalues": result.eigenvalues.tolist(),
        "errors": result.errors.tolist(),
        "seconds": result.record["seconds"] - result.record.get("bar_seconds", 0),
        "functions": _count_functions(result),
        "fingerprint": result.record["fingerprint"],
    }


def _count_functions(result: Result) -> int:
    """The size of the trial space. A basis that was refined has its sizes in the history; other modes mix functions."""
    sizes = result.history.get("units")
    return len(result.modes.get_buffer("mixing")) if sizes is None else int(sizes.max())


def _stored(path: Path, problem: Problem, timeout: float | None) -> Outcome:
    """The run at `path`. It is empty if that is missing or damaged, took too long, or is of another problem."""
    try:
        outcome = json.loads(path.read_bytes())
        seconds, fingerprint = outcome["seconds"], outcome["fingerprint"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return {}
    return outcome if seconds < (timeout or np.inf) and not any(problem.differences(fingerprint)) else {}


def _columns(outcome: Outcome, benchmark: Benchmark) -> list[Any]:
    """A run's row, from ``error`` on."""
    if outcome["status"] != "ok":
        return [np.nan, np.nan, np.nan, False, np.nan, outcome["status"], outcome["message"], [], np.nan]
    score = benchmark.reference.score(outcome["eigenvalues"], outcome["errors"])
    return [score.errors.max(), score.bars.max(), score.covered.mean(), *(outcome[name] for name in FROM_THE_RUN)]


def _check_methods(methods: Any) -> None:
    if not isinstance(methods, Mapping) or not methods or not all(isinstance(name, str) for name in methods):
        raise TypeError(f"methods must be a dict from names to methods, such as {{'mine': Mine()}}, got {methods!r}")
    for name, method in methods.items():
        if not isinstance(method, Method | Subspace | Penalized):
            raise TypeError(f"methods[{name!r}] must be an instance of Method, Subspace or Penalized, got {method!r}")


def _benchmarks(problems: Any) -> dict[str, Benchmark]:
    if not isinstance(problems, Mapping):
        names = list(PROBLEMS) if problems is None else [problems] if isinstance(problems, str) else list(problems)
        for name in names:
            checks.choice("each of problems", name, PROBLEMS)
        problems = {name: PROBLEMS[name] for name in names}
    if not problems or not all(isinstance(benchmark, Benchmark) for benchmark in problems.values()):
        raise TypeError(f"problems must be some names, or a dict from names to Benchmarks, got {problems!r}")
    return dict(problems)


def _seeds(seeds: Any) -> list[int]:
    if isinstance(seeds, Integral | str) or not isinstance(seeds, Iterable):
        return list(range(checks.integer("seeds", seeds)))
    checked = [checks.integer("each of seeds", seed, 0, MAX_SEED) for seed in seeds]
    if not checked:
        raise ValueError("seeds must not be empty")
    return checked
