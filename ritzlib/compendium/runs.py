"""The two kinds of run that a notebook stores: a solve, and any other measurement."""

import json
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ritzlib import ConvergenceWarning, Method, Penalized, Problem, Result, Subspace, load, solve
from ritzlib.numerics.digest import differences, digest
from ritzlib.numerics.files import replacing
from ritzlib.result import Doubt, legacy, origin
from ritzlib.result.file import read_record
from ritzlib.solver import find_device, provenance


@dataclass(frozen=True)
class Solve:
    """A call of `ritzlib.solve` that is yet to be made, and is stored as a result file.

    Parameters
    ----------
    problem : Problem
    k : int
    method : Subspace, Penalized or Method
    seed : int, default 0
        Added to the notebook's seed.

    Examples
    --------
    >>> import ritzlib as rl
    >>> Solve(rl.Problem(rl.Ball(2)), 3, rl.Subspace(), seed=1).settings(seed=10)["seed"]
    11
    """

    problem: Problem
    k: int
    method: Subspace | Penalized | Method
    seed: int = 0
    suffix = ".npz"

    def settings(self, seed: int) -> dict[str, Any]:
        """All that defines the run apart from its problem, given the notebook's `seed`."""
        return origin.run_settings(self.method, self.k, seed + self.seed)

    def record(self, seed: int) -> dict[str, Any]:
        """What is known of the run's record before it is made."""
        return {"run": self.settings(seed), "fingerprint": self.problem.fingerprint()}

    def differences(self, settings: dict[str, Any], record: dict[str, Any]) -> Iterator[str]:
        """The names of all that tells this job, with its `settings`, from the run that has this `record`."""
        return origin.run_differences(self.problem, settings, record)

    def compute(self, seed: int, device: str, checkpoint: Path | None, progress: bool = False) -> Result:
        """Solve, as `ritzlib.solve` does with these arguments. Ctrl-C raises, so that no half-trained run is stored."""
        checkpoint = checkpoint if isinstance(self.method, Penalized) else None  # only its runs take hours
        settings = self.settings(seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # the notebook reads the doubts from the result
            result = solve(self.problem, self.k, self.method, seed + self.seed, device, progress, checkpoint)
        if any(isinstance(doubt, Doubt) and doubt.cause == "interrupted" for doubt in result.doubts):
            raise KeyboardInterrupt
        result.record["run"] = settings
        return result

    def write(self, result: Result, path: Path) -> None:
        result.save(path)

    def read(self, path: Path) -> tuple[Result, dict[str, Any]]:
        """The result at `path`, and its settings."""
        result = load(path, self.problem, network=getattr(self.method, "network", None))
        return result, result.record.get("run", {})


@dataclass(frozen=True)
class Measure:
    """A call of ``function(seed=..., **arguments)`` that is yet to be made, and is stored as JSON.

    The function's code is a setting too, with all the notebook's functions, classes and constants that it uses.

    Parameters
    ----------
    function : callable
        Returns what JSON can hold.
    arguments : dict, default {}
    seed : int, default 0
        Added to the notebook's seed.

    Examples
    --------
    >>> def power(seed, exponent):
    ...     return seed**exponent
    >>> Measure(power, {"exponent": 3}).compute(seed=2, device="cpu", checkpoint=None)["values"]
    8
    """

    function: Callable[..., Any]
    arguments: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    suffix = ".json"

    def settings(self, seed: int) -> dict[str, Any]:
        """All that defines the run, given the notebook's `seed`."""
        return {"source code": digest(self.function), **json.loads(as_json(self.arguments)), "seed": seed + self.seed}

    def record(self, seed: int) -> dict[str, Any]:
        """What is known of the run's record before it is made."""
        return {"run": self.settings(seed)}

    def differences(self, settings: dict[str, Any], record: dict[str, Any]) -> Iterator[str]:
        """The names of all that tells this job, with its `settings`, from the run that has this `record`."""
        run = record.get("run", {})
        if "source code" not in run:
            settings = settings | {"source code": None} | legacy.measurement_code(self.function, run)
        return iter(differences(run, settings))

    def compute(self, seed: int, device: str, checkpoint: Path | None, progress: bool = False) -> dict[str, Any]:
        """Call the function, on the CPU. Returns its values with the settings, the time and the versions."""
        settings = self.settings(seed)
        started = time.perf_counter()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            values = self.function(seed=seed + self.seed, **self.arguments)
        record = {"seconds": time.perf_counter() - started, **provenance(find_device("cpu"))}
        return {"version": 1, "run": settings, **record, "values": values}

    def write(self, measured: dict[str, Any], path: Path) -> None:
        write_json(measured, path)

    def read(self, path: Path) -> tuple[Any, dict[str, Any]]:
        """The values at `path`, and their settings."""
        measured = json.loads(path.read_bytes())
        return measured["values"], measured["run"]


Job = Solve | Measure


def stored_record(path: Path) -> dict[str, Any]:
    """The record of either kind of run."""
    return read_record(path) if path.suffix == Solve.suffix else json.loads(path.read_bytes())


def as_json(content: Any, indent: int | None = None) -> str:
    """With arrays as lists."""
    return json.dumps(content, indent=indent, ensure_ascii=False, default=lambda array: array.tolist())


def write_json(content: Any, path: Path, indent: int | None = None) -> None:
    with replacing(path) as file:
        file.write(as_json(content, indent).encode() + b"\n")
