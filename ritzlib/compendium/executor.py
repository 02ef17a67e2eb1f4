"""Compute independent runs: here, on the local cores, or on a Dask cluster."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ritzlib import Result
from ritzlib.compendium.runs import Job
from ritzlib.numerics.tensors import threads

MOST_WORKERS = 8  # each holds its own torch, of some hundred megabytes
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


@contextmanager
def executor(workers: int, scheduler: str = "") -> Iterator[Executor]:
    """A pool of processes.

    Parameters
    ----------
    workers : int
        The number of local processes, of one thread each.
    scheduler : str, default ""
        A Dask scheduler's address. Its workers are used instead, and a job runs again if its worker dies.

    Examples
    --------
    >>> with executor(1) as pool:
    ...     pool.submit(abs, -2).result()
    2
    """
    if scheduler:
        from distributed import Client

        with Client(scheduler, set_as_default=False) as client:
            yield client.get_executor(pure=False)
        return
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, timeout=10, env=ONE_THREAD)
    try:
        yield pool
    except BaseException:
        pool.shutdown(kill_workers=True)
        raise
    pool.shutdown()


def compute(
    jobs: Mapping[Path, Job],
    seed: int,
    device: str = "cpu",
    scheduler: str = "",
    parallel: bool = True,
    checkpoints: bool = False,
    alone: bool = False,
    progress: bool = False,
) -> Iterator[Path]:
    """Compute jobs, and write and yield each one's file as soon as it is done.

    Parameters
    ----------
    jobs : dict
        A `Solve` or a `Measure` for each file.
    seed : int
        Added to each job's own.
    device : str, default "cpu"
        On a local GPU the jobs run one after another.
    scheduler : str, default ""
        A Dask scheduler's address.
    parallel : bool, default True
        False runs the jobs in this process.
    checkpoints : bool, default False
        Keep a checkpoint beside each file until it is done.
    alone : bool, default False
        For jobs that are timed: one after another, each in a new local process.
    progress : bool, default False
        Jobs that run in this process show their progress bars.

    Examples
    --------
    >>> import tempfile
    >>> import ritzlib as rl
    >>> from ritzlib.compendium.runs import Solve
    >>> job = Solve(rl.Problem(rl.Box([0], [1])), 1, rl.Subspace())
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     [path.name for path in compute({Path(folder, "a.npz"): job}, seed=0, parallel=False)]
    ['a.npz']
    """
    # Taken here, where they will be compared: a worker imports the user's modules anew, in another state.
    settings = {path: job.settings(seed) for path, job in jobs.items()}

    def checkpoint(path: Path) -> Path | None:
        return path.with_suffix(".checkpoint") if checkpoints else None

    def finish(path: Path, outcome: Any) -> Path:
        record = outcome.record if isinstance(outcome, Result) else outcome
        record["run"] = settings[path]
        jobs[path].write(outcome, path)
        path.with_suffix(".checkpoint").unlink(missing_ok=True)
        return path

    on_local_gpu = device != "cpu" and not scheduler
    if alone:
        for path, job in jobs.items():
            with executor(1) as pool:
                yield finish(path, pool.submit(_on_one_thread, job, seed, "cpu", None).result())
    elif on_local_gpu or not parallel:
        for path, job in jobs.items():
            yield finish(path, job.compute(seed, device, checkpoint(path), progress))
    elif jobs:
        with executor(min(len(jobs), cores(), MOST_WORKERS), scheduler) as pool:
            paths = {pool.submit(_on_one_thread, jobs[path], seed, device, checkpoint(path)): path for path in jobs}
            for future in as_completed(paths):
                yield finish(paths[future], future.result())


def _on_one_thread(job: Job, *arguments: Any) -> Any:
    with threads(1):
        return job.compute(*arguments)


def cores() -> int:
    """Those that this process may use, which on a cluster are fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
