"""A problem in natural units, and the same problem as a user would state it, in other units and from another origin."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.random import Generator

from ritzlib import Problem, Robin
from ritzlib.compendium.cases import Case
from ritzlib.problem.domain import Domain
from tests.sweep.chance import log_uniform, pick, signed
from tests.sweep.galerkin import DIRICHLET, NEUMANN, Coefficient
from tests.sweep.levels import EPS, Levels

FEWEST_LEVELS = 3  # the spectrum's scale needs the first gap, even if k = 1
FARTHEST_ORIGIN = 1e3  # in lengths of the narrowest feature, whose edges are rounded in proportion

Place = Callable[[np.ndarray, float], Domain]  # the domain, given the origin (d,) and the unit of length


def as_case(problem: Problem, levels: Levels, k: int) -> Case:
    """The problem with its k lowest `levels`, or all that are bound."""
    k = min(k, len(levels.values))
    return Case(problem, levels.values[:k], levels.trust[:k], levels.scale(k))


@dataclass(frozen=True)
class Model:
    """−div(A∇u) + wu = λρu with lengths near 1. `levels` maps a count to the lowest levels.

    Coefficients take points (n, d). `walls` holds each side's α, or None if it is periodic. `finest` is the length of
    the narrowest feature; a `pinned` model keeps its origin, since rounding would blur the singularity there.
    """

    dim: int
    place: Place
    levels: Callable[[int], Levels]
    w: Coefficient = 0.0
    A: Coefficient | np.ndarray = 1.0
    rho: Coefficient = 1.0
    walls: dict[Any, float | None] = field(default_factory=dict)
    finest: float = 1.0
    pinned: bool = False


@dataclass(frozen=True)
class Frame:
    """The user's coordinates x = origin + length · t, and whether the user writes torch or NumPy."""

    origin: np.ndarray
    length: float
    in_torch: bool

    @classmethod
    def random(cls, rng: Generator, dim: int, farthest: float) -> "Frame":
        """Half keep the unit of length. A third move the origin, by up to `farthest` such units."""
        length = pick(rng, (1.0, log_uniform(rng, 1e-10, 1e6)))
        offset = pick(rng, (0, 0, farthest * log_uniform(rng, 1e-3, 1))) * rng.uniform(-1, 1, dim)
        return cls(length * offset, length, pick(rng, (False, True)))

    def function(self, f: Callable[[np.ndarray], np.ndarray], unit: float) -> Callable:
        """x ↦ unit · f(t), for one of the two libraries."""

        def of_array(x: np.ndarray) -> np.ndarray:
            return unit * f((np.asarray(x) - self.origin) / self.length)

        def of_tensor(x: torch.Tensor) -> torch.Tensor:
            return torch.from_numpy(of_array(x.cpu().numpy()))

        return of_tensor if self.in_torch else of_array

    def coefficient(self, natural: Coefficient | np.ndarray, unit: float) -> Any:
        """A constant stays a constant."""
        return self.function(natural, unit) if callable(natural) else unit * natural

    def rounding(self, finest: float) -> float:
        """The relative change of a feature of this length when its ends are rounded to floats."""
        return 4 * EPS * (1 + abs(self.origin).max() / self.length) / finest


def in_random_units(rng: Generator, model: Model, k: int) -> Case:
    """The model as a user might state it: in other units, from another origin, and with a shifted potential."""
    frame = Frame.random(rng, model.dim, 0 if model.pinned else FARTHEST_ORIGIN * model.finest)
    a = pick(rng, (1.0, 0.5, log_uniform(rng, 1e-38, 1e10)))
    r = pick(rng, (1.0, 1.0, log_uniform(rng, 1e-4, 1e4)))
    return _in_units(model, k, frame, a, r, shift_over_size=pick(rng, (0.0, 0.0, 0.0, signed(rng, 0.1, 1e3))))


def in_natural_units(model: Model, k: int) -> Case:
    """The model as it stands."""
    return _in_units(model, k, Frame(np.zeros(model.dim), 1.0, in_torch=False), a=1.0, r=1.0, shift_over_size=0.0)


def _in_units(model: Model, k: int, frame: Frame, a: float, r: float, shift_over_size: float) -> Case:
    """With units L, a and r of length, diffusion and density, and a shift s, the levels are (λ + s) · a/(rL²)."""
    natural = model.levels(max(k, FEWEST_LEVELS))
    size = abs(natural.values).max()
    shift = size * shift_over_size

    def shifted(t: np.ndarray) -> np.ndarray:
        return at_points(model.w, t) + shift * at_points(model.rho, t)

    w: Coefficient = shifted if shift else model.w
    if not callable(model.w) and not callable(model.rho):
        w = model.w + shift * model.rho
    problem = Problem(
        model.place(frame.origin, frame.length),
        potential=frame.coefficient(w, a / frame.length**2),
        diffusion=frame.coefficient(model.A, a),
        density=frame.coefficient(model.rho, r),
        boundary={side: _condition(alpha, a / frame.length) for side, alpha in model.walls.items()},
    )
    trust = natural.trust + frame.rounding(model.finest) * size + 4 * EPS * abs(shift)
    levels = Levels(natural.values + shift, trust).times(a / r / frame.length**2)
    return as_case(problem, levels, k)


def at_points(coefficient: Coefficient, t: np.ndarray) -> np.ndarray:
    """The values (n,) at points (n, d)."""
    return coefficient(t) if callable(coefficient) else np.full(len(t), coefficient)


def _condition(alpha: float | None, unit: float) -> str | Robin:
    if alpha is None:
        return "periodic"
    if alpha == DIRICHLET:
        return "dirichlet"
    return "neumann" if alpha == NEUMANN else Robin(alpha * unit)
