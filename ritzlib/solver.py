"""The one verb: check the arguments, run a method, and record how."""

import os
import platform
import time
import warnings
from pathlib import Path
from typing import Any

import numpy
import scipy
import torch

from ritzlib.numerics import checks
from ritzlib.numerics.control import Callback, Control
from ritzlib.numerics.digest import method_fingerprint
from ritzlib.numerics.progress import Progress
from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.tensors import full_precision
from ritzlib.own.method import Method
from ritzlib.penalized import Penalized
from ritzlib.problem import Problem
from ritzlib.result import ConvergenceWarning, Doubt, Result
from ritzlib.result.origin import problem_record
from ritzlib.result.result import MAX_SEED
from ritzlib.result.rounding import allow_for_rounding
from ritzlib.subspace import Subspace

__version__ = "0.3.0"


def solve(
    problem: Problem,
    k: int = 1,
    method: Subspace | Penalized | Method | None = None,
    seed: int = 0,
    device: str | torch.device = "cpu",
    progress: bool | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    start: Result | None = None,
    callback: Callback | None = None,
) -> Result:
    """The k algebraically lowest eigenpairs of a problem. Ctrl-C returns the result so far, flagged.

    Parameters
    ----------
    problem : Problem
    k : int, default 1
        The number of eigenvalues, with multiplicity.
    method : Subspace, Penalized or Method, default None
        None is ``Subspace()``.
    seed : int, default 0
        On one CPU, one seed gives one answer. A GPU adds in no fixed order, so its runs agree only within their bars.
    device : str or torch.device, default "cpu"
        Or ``"cuda"``, or ``"cuda:N"``. The result is always on the CPU.
    progress : bool, default None
        Show the present stage, with a bar for training. None does so on a terminal or in Jupyter, after three seconds.
    checkpoint : str or path, default None
        A file in which a run on sampled points saves its state every minute. The same call resumes from there.
    start : Result, default None
        An earlier result from which `Subspace` goes on. Up to three dimensions it then gets four times the work; a
        box or `Space` is refined anew, so that nothing is inherited from another problem. On sampled points the network
        and the batch grow if the problem is the same; for another, the run stops as soon as its bars meet the aim. If
        the wells have changed, training begins anew.
    callback : callable, default None
        Called as ``callback(step, eigenvalues)`` after each step or refinement, counted from 1. The array holds
        k noisy estimates from the training points, and NaN for modes that have not begun. A true answer stops the
        run, as Ctrl-C does.

    Returns
    -------
    Result
        Read its ``errors`` and ``converged`` before its ``eigenvalues``.

    Examples
    --------
    >>> import math
    >>> import ritzlib as rl
    >>> result = solve(rl.Problem(rl.Box([0, 0], [math.pi, math.pi])), k=3)
    >>> result.eigenvalues.round(6), result.converged
    (array([2., 5., 5.]), True)
    """
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, got {problem!r}")
    method = Subspace() if method is None else method
    if not isinstance(method, Subspace | Penalized | Method):
        raise TypeError(f"method must be Subspace(...), Penalized(...) or an instance of a Method, got {method!r}")
    k, seed, device = checks.integer("k", k), checks.integer("seed", seed, 0, MAX_SEED), find_device(device)
    checks.choice("progress", progress, (None, True, False))
    control = Control(torch.Generator(device).manual_seed(seed), Progress(progress), checkpoint, callback, k)
    # Once a block this large has been freed, glibc reuses memory for smaller tensors, which saves page faults.
    torch.empty(31 * 2**20, dtype=torch.uint8, device="cpu")

    with torch.inference_mode(False), torch.enable_grad(), full_precision(device), control.progress.shown():
        control.progress.begin("checking the problem")
        ambiguities = problem.examine()
        for ambiguity in ambiguities:
            warnings.warn(ambiguity, stacklevel=2)
        settings = method_fingerprint(method)  # before training, which may change attributes
        started = time.perf_counter()
        result = method.solve(problem, k, control, start)
        if control.interrupted:
            result.doubts.insert(0, Doubt("interrupted", control.interruption))
        result.modes.cpu()
        tol = method.tol if isinstance(method, Subspace) else None
        sampler = Sampler(problem.domain, torch.Generator().manual_seed(0)) if isinstance(method, Penalized) else None
        allow_for_rounding(result, problem, tol, sampler)
        seconds = time.perf_counter() - started
        result.record |= problem_record(problem, result.modes.extent())

    result.problem = problem
    result.notes += ambiguities
    result.record |= {"method": type(method).__name__, "settings": settings, "k": k, "seed": seed}
    result.record |= {"seconds": seconds, **provenance(device)}
    if not result.converged:
        warnings.warn("not converged: " + "; ".join(result.doubts), ConvergenceWarning, stacklevel=2)
    return result


def find_device(name: str | torch.device) -> torch.device:
    """The device of this name, if this machine has it."""
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError) as error:
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', got {name!r}") from error
    checks.choice("device", device.type, ("cpu", "cuda"))
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device {name!r} needs a CUDA GPU, and torch {torch.__version__} finds none; use 'cpu'")
    return device


def provenance(device: torch.device) -> dict[str, Any]:
    """The versions and the hardware behind a run."""
    versions = {"python": platform.python_version(), "ritzlib": __version__}
    versions |= {library.__name__: str(library.__version__) for library in (torch, numpy, scipy)}
    hardware = (
        torch.cuda.get_device_name(device) if device.type == "cuda" else f"{_processor()}, {os.cpu_count()} cores"
    )
    return {"versions": versions, "hardware": hardware}


def _processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text().splitlines() if cpuinfo.exists() else []:
        if line.startswith("model name"):
            return line.partition(": ")[2]
    return platform.machine()
