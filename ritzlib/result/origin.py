"""Which problem and method a result or a checkpoint belongs to."""

import json
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from ritzlib.numerics.control import Control
from ritzlib.numerics.digest import differences, method_fingerprint
from ritzlib.problem import Domain, Problem
from ritzlib.result import legacy


def problem_record(problem: Problem, extent: tuple[np.ndarray, np.ndarray]) -> dict[str, Any]:
    """What a result's record keeps of its problem. `extent` is the box in which the modes live."""
    constants = {"density": problem.density.constant, "diffusion": problem.diffusion.constant}
    return constants | {"fingerprint": problem.fingerprint(extent)}


def problem_from_constants(domain: Domain, record: dict[str, Any]) -> Problem:
    """A stand-in for a result's problem, with what observables need: ρ and, if it is constant, A and the periods."""
    if record.get("density") is None:
        raise ValueError(
            "this result does not know its density ρ, since neither a file nor a pickle holds code: pass the "
            "problem, as in rl.load(path, problem=problem), or set result.problem"
        )
    if record.get("diffusion") is None:
        return Problem(domain, density=record["density"])
    diffusion = record["diffusion"] * np.array(record["fingerprint"]["diffusion matrix"])
    _, periodic, _ = record["fingerprint"]["boundary"]
    boundary = dict.fromkeys(compress(domain.sides, periodic), "periodic")
    return Problem(domain, diffusion=diffusion, density=record["density"], boundary=boundary)


def problem_differences(problem: Problem, record: dict[str, Any]) -> list[str]:
    """The names of the parts of `problem` that are not as a result's record has them. The file holds the domain."""
    if "fingerprint" not in record:
        return legacy.problem_differences(problem, record)
    return list(problem.differences(record["fingerprint"] | {"domain": None}))


def run_settings(method: object, k: int, seed: int) -> dict[str, Any]:
    """All that defines a solve, apart from its problem."""
    return method_fingerprint(method) | {"k": k, "seed": seed}


def run_differences(problem: Problem, settings: dict[str, Any], record: dict[str, Any]) -> Iterator[str]:
    """The names of all that tells this solve from the one in a `record`, the cheapest to find first."""
    if "fingerprint" not in record:
        yield from legacy.run_differences(problem, settings, record.get("run", {}))
        return
    yield from differences(record.get("run", {}), settings)
    yield from problem.differences(record["fingerprint"])


class RunIdentity:
    """The solve that a checkpoint belongs to. Make it before training, which may change a method's attributes."""

    def __init__(self, problem: Problem, k: int, method: object, control: Control) -> None:
        self.problem = problem
        self.settings = run_settings(method, k, control.generator.initial_seed()) if control.checkpoint else {}

    def text(self, state: dict[str, Any]) -> str:
        """The settings and the problem's fingerprint as JSON. The state's `extent`, if any, is where the modes live."""
        return json.dumps({"run": self.settings, "fingerprint": self.problem.fingerprint(state.get("extent"))})

    def differences(self, state: dict[str, Any]) -> list[str]:
        """The names of all that tells this solve from the one that saved the `state`."""
        if "version" not in state:
            return legacy.checkpoint_differences(self.problem, self.settings, state)
        return list(run_differences(self.problem, self.settings, json.loads(state["identity"])))
