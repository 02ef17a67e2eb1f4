"""The one runner of independent jobs, on the local cores or a Dask cluster: for notebooks, `compare` and the sweeps."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import loky

from ritzlib import Result
from ritzlib.compendium import isolation
from ritzlib.compendium.runs import Job
from ritzlib.numerics.digest import digest
from ritzlib.numerics.tensors import threads

MOST_WORKERS = 8  # each holds its own torch, of some hundred megabytes
IDLE_SECONDS = 10  # a worker without a job ends after this long, and frees that memory


@contextmanager
def running(
    calls: Mapping[Path, Callable[[], Any]],
    workers: int | None = None,
    scheduler: str = "",
    isolated: bool = False,
    timeout: float | None = None,
) -> Iterator[Iterator[tuple[Path, Future]]]:
    """Start the `calls`, each on one thread, and give each one's path and future as soon as it is done.

    `workers` run at a time; None is one for each core that this process may use, or ``LOKY_MAX_CPU_COUNT`` if that
    environment variable is less. With a Dask `scheduler` its workers are used instead, and a call runs again if its
    worker dies. `isolated` gives each call a new process, for at most `timeout` seconds.

    >>> with running({Path("a"): partial(abs, -2)}) as finished:
    ...     [(path.name, future.result()) for path, future in finished]
    [('a', 2)]
    """
    if not calls:
        yield iter(())
        return
    stop = threading.Event()
    calls = {path: partial(_on_one_thread, call) for path, call in calls.items()}
    if isolated:
        search_path = [os.path.abspath(folder) for folder in sys.path]
        options = (search_path, timeout, None if scheduler else stop)  # an event cannot be sent to a cluster
        calls = {path: partial(isolation.call, isolation.pickled(call), *options) for path, call in calls.items()}
    with _pool(workers or min(len(calls), loky.cpu_count(), MOST_WORKERS), scheduler, isolated) as pool:
        try:
            paths = {pool.submit(call): path for path, call in calls.items()}
            yield ((paths[future], future) for future in as_completed(paths))
        finally:
            stop.set()


@contextmanager
def _pool(workers: int, scheduler: str, isolated: bool) -> Iterator[Executor]:
    """A cluster's workers, threads that each wait for an isolated process, or local processes that are reused."""
    if scheduler:
        from distributed import Client

        with Client(scheduler, set_as_default=False) as client:
            yield client.get_executor(pure=False)
        return
    if isolated:
        pool = ThreadPoolExecutor(workers)
        abandon = partial(pool.shutdown, cancel_futures=True)
    else:
        pool = loky.ProcessPoolExecutor(workers, timeout=IDLE_SECONDS, env=isolation.ONE_THREAD)
        abandon = partial(pool.shutdown, kill_workers=True)
    try:
        yield pool
    except BaseException:
        abandon()
        raise
    pool.shutdown()


def _on_one_thread(call: Callable[[], Any]) -> Any:
    with threads(1):
        return call()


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
    """Compute a `Solve` or a `Measure` for each path, and write and yield each file as soon as it is done.

    The `seed` is added to each job's own. With `checkpoints`, one is kept beside each file until that is done. Jobs
    that are timed run `alone`: one after another, each in a new local process. Otherwise they run in this process if
    they are not `parallel` or share a local GPU, and can then show their `progress`.
    """
    # Taken here, where they will be compared: a worker imports the user's modules anew, in another state.
    settings = {path: job.settings(seed) for path, job in jobs.items()}
    calls = {}
    for path, job in jobs.items():
        checkpoint = path.with_suffix(".checkpoint") if checkpoints else None
        calls[path] = partial(job.compute, seed, "cpu" if alone else device, checkpoint)

    def store(path: Path, outcome: Any) -> Path:
        record = outcome.record if isinstance(outcome, Result) else outcome
        record["run"] = settings[path]
        jobs[path].write(outcome, path)
        path.with_suffix(".checkpoint").unlink(missing_ok=True)
        return path

    on_local_gpu = device != "cpu" and not scheduler
    if not alone and (on_local_gpu or not parallel):
        for path, call in calls.items():
            yield store(path, call(progress))
        return
    with running(calls, 1, isolated=True) if alone else running(calls, scheduler=scheduler) as finished:
        for path, future in finished:
            yield store(path, future.result())


def source_digest(*more_folders: Path) -> str:
    """A hash of the source of ritzlib and of `more_folders`. It names a cache, which then never mixes two versions."""
    folders = (Path(__file__).parents[1], *more_folders)
    return digest([path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))])
