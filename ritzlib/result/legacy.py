"""Reads what releases 0.1.0 and 0.2.0 stored in another way than today's. Nothing here is written.

They knew a coefficient by its values at eight points, and in some files by a mean over many. They kept some facts only
in the words of a doubt or a note.
"""

import ast
import inspect
import re
import warnings
from collections.abc import Callable, Iterator
from textwrap import dedent
from typing import Any

import numpy as np
import torch

from ritzlib.numerics.digest import close, differences, inputs
from ritzlib.problem import Langevin, Problem

OF_LANGEVIN = ("kT", "kT exp(−energy/kT)", "the weight exp(−energy/kT)")
OF_THE_PROBLEM = ("domain", "boundary", "diffusion matrix", "potential", "diffusion", "density", *OF_LANGEVIN)
SCAN_POINTS = 2**14
AGREEMENT = 1e-4  # a coefficient may be computed in float32, or on another machine


def cause_of(message: str) -> str:
    """The cause of a doubt that was stored without one."""
    return "interrupted" if message.startswith("training was interrupted") else "unnamed"


def next_bar(eigenvalues: np.ndarray, spare_eigenvalues: np.ndarray, notes: list[str]) -> np.ndarray:
    """A bar for the first spare eigenvalue, which reaches the last wanted one if a note says that the two overlap."""
    overlaps = any("cuts a cluster" in note for note in notes)
    return np.array(spare_eigenvalues[0] - eigenvalues[-1] if overlaps else 0.0)


def problem_differences(problem: Problem, record: dict[str, Any]) -> list[str]:
    """The names of what is evidently not as a result's record has it. It may tell nothing."""
    stored, values = record.get("problem") or record.get("run", {}), _values(problem.confined())
    found = [name for name in values if name != "domain" and name in stored and not _agree(values[name], stored[name])]
    if "walls" in record and record["walls"][1:] != values["boundary"][:2] and "boundary" not in found:
        found.append("boundary")
    return found


def run_differences(problem: Problem, settings: dict[str, Any], run: dict[str, Any]) -> Iterator[str]:
    """Those from a stored `run`. It does not identify the user's code, so a method with any always differs."""
    settings = {name: settings[name] for name in settings if name != "restarts"}  # a setting that those releases lack
    yield from differences({name: run[name] for name in run if name not in (*OF_THE_PROBLEM, "coefficients")}, settings)
    values = _values(problem)
    yield from (name for name in OF_THE_PROBLEM if not close(run.get(name), values.get(name)))
    if "coefficients" in run and not close(run["coefficients"], _means(problem)):
        yield "coefficients"


def checkpoint_differences(problem: Problem, settings: dict[str, Any], state: dict[str, Any]) -> list[str]:
    """Those from a checkpoint, whose identity is the text "(values, [means,] k, Method(name=value, ...), seed)"."""
    parsed: Any = ast.parse(re.sub(r"\binf\b", "1e999", state["identity"]), mode="eval").body
    *rest, call, seed = parsed.elts
    values, *means, k = map(ast.literal_eval, rest)
    run = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    own = [name for name in run if isinstance(run[name], dict) and re.fullmatch("[0-9a-f]{20}", str(settings[name]))]
    run |= values | {"method": call.func.id, "k": k, "seed": seed.value} | {name: settings[name] for name in own}
    if means or "coefficients" in state:
        run["coefficients"] = means[0] if means else state["coefficients"]
    found = list(run_differences(problem, settings, run))
    if own and not found:
        warnings.warn(f"the checkpoint is of release 0.2.0: its {', '.join(own)} cannot be checked", stacklevel=2)
    return found


def measurement_code(function: Callable, run: dict[str, Any]) -> dict[str, Any]:
    """The entries by which a stored `run` knows its function, as they would be for this one."""
    code: dict[str, Any] = {"source": _source(function)}
    if "helper or constant" in run:
        code["helper or constant"] = _dependencies(function)
    return code


def _values(problem: Problem) -> dict[str, Any]:
    domain = problem.domain
    t = np.outer(np.arange(1, 9), np.log(np.arange(2, domain.chart_dim + 2) + 0.5)) % 1
    x, _ = domain.chart(torch.from_numpy(t))
    found: dict[str, Any] = {
        "domain": [type(domain).__name__, domain.arguments()],
        "boundary": [problem.dirichlet.tolist(), problem.periodic.tolist(), problem.alpha.tolist()],
        "diffusion matrix": (problem.matrix @ t[0, : domain.dim]).tolist(),
    }
    for coefficient in problem.coefficients:  # the records have zero for NaN, and the largest float for infinity
        values, largest = coefficient.unchecked(x).numpy(), np.finfo(float).max
        found[coefficient.name] = np.where(np.isnan(values), 0, values.clip(-largest, largest)).tolist()
    return found | {"kT": problem.kT} if isinstance(problem, Langevin) else found


def _means(problem: Problem) -> list[list[float]]:
    rng = np.random.default_rng(0)
    x, _ = problem.domain.chart(torch.from_numpy(rng.random((SCAN_POINTS, problem.domain.chart_dim))))
    weights, found = rng.random(SCAN_POINTS), []
    for values in (given.unchecked(x).numpy() for given in problem.given if given.function is not None):
        values = np.where(np.isfinite(values), values, 0)  # as the records have it
        typical = float(np.quantile(abs(values), 0.9) or abs(values).max() or 1)
        compressed = np.arcsinh(values.clip(-1e12 * typical, 1e12 * typical) / typical)
        found.append([typical, 1 + float(weights @ compressed) / SCAN_POINTS])
    return found


def _agree(new: Any, old: Any) -> bool:
    a, b = np.array(new, dtype=float), np.array(old, dtype=float)
    if a.shape != b.shape or not a.size:
        return a.shape == b.shape
    with np.errstate(over="ignore"):
        return bool((abs(a - b) <= AGREEMENT * abs(b) + AGREEMENT**1.5 * abs(b).clip(max=1e300).mean()).all())


def _source(function: Callable) -> str:
    try:
        return ast.unparse(ast.parse(dedent(inspect.getsource(function))))
    except (OSError, SyntaxError, TypeError):  # no such function could be stored
        return ""


def _dependencies(function: Any) -> dict[str, Any]:
    """The functions and constants of its own module that a function uses, directly or through each other."""
    found: dict[str, Any] = {}
    waiting = inputs(function) if inspect.isfunction(function) else {}
    while waiting:
        name, used = waiting.popitem()
        if inspect.isfunction(used) and used.__module__ == function.__module__ and name not in found:
            found[name] = _source(used)
            waiting |= inputs(inspect.unwrap(used))
        elif isinstance(used, np.ndarray | torch.Tensor):
            found[name] = used.tolist()
        elif isinstance(used, Problem):
            found[name] = [_values(used), _means(used)]
        elif not callable(used) and not inspect.ismodule(used) and " at 0x" not in repr(used):
            found[name] = repr(used)
    return found
