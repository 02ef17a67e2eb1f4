"""Named problems that trip eigen-solvers in up to three dimensions. Their references are computed as the sweep's are.

Lennard-Jones, Bessel and the unequal ends are of the kinds in Pryce's test set (Numerical Solution of Sturm–Liouville
Problems, 1993).
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

import ritzlib as rl
from ritzlib.compendium import cases, pitfalls
from ritzlib.compendium.cases import Case
from tests.sweep import elements, separable, unbounded
from tests.sweep.galerkin import DIRICHLET, PERIODIC, Line
from tests.sweep.intervals import bessel_levels
from tests.sweep.levels import Levels, closed_form, sums, union
from tests.sweep.model import FEWEST_LEVELS, Model, as_case, in_natural_units
from tests.sweep.rates import rates
from tests.sweep.unbounded import BOUND, INF

EIGHTHS, HALVES = np.arange(9) / 8, np.arange(10) + 0.5


def _line(k: int, line: Line) -> Case:
    return in_natural_units(separable.single(line), k)


def _central(k: int, domain: Any, line: Line) -> Case:
    return in_natural_units(separable.radial(line, domain.dim, lambda *_: domain), k)


def _steps(centres: Any, half_width: float, height: float, **others: Any) -> Line:
    """w = height within `half_width` of the `centres`."""

    def w(t: np.ndarray) -> np.ndarray:
        return height * (abs(np.subtract.outer(t, centres)).min(-1) < half_width)

    return Line(w=w, breaks=np.add.outer(centres, [-half_width, half_width]).ravel().tolist(), **others)


def _spike() -> Line:
    return Line(w=lambda t: 1e4 * np.exp(-(((t - 0.61) / 1e-4) ** 2)), breaks=(0.6094, 0.61, 0.6106))


def _lennard_jones() -> Line:
    return Line(0, 10, lambda t: 102 * (4343 / t**12 - 650 / t**6) + 33 / t**2, 0.5, breaks=(0.5, 1, 1.5, 2, 3))


def _unequal_ends() -> Line:
    def w(t: np.ndarray) -> np.ndarray:
        y = 1 / (np.exp(t) + 0.2)
        return 2 * y**2 - 12 * y + 10

    return Line(-INF, INF, w, 0.5)


def _bessel(order: float) -> Line:
    """A = ρ = t and w = order²/t. The levels are the squared zeros of Bessel's function."""
    return Line(0, 1, lambda t: order**2 / t, np.positive, np.positive, formula=partial(bessel_levels, order))


def _two_materials(k: int) -> Case:
    """A = 1 and 10 in the halves of the unit square. The n-th wave along the interface adds (nπ)²A to a line's w."""

    def A(t: np.ndarray) -> np.ndarray:
        return np.where(t < 0.5, 1.0, 10.0)

    def sector(n: int) -> tuple[Levels, int]:
        return Line(w=lambda t: (n * math.pi) ** 2 * A(t), A=A, breaks=(0.5,)).levels(k), 1

    problem = rl.Problem(rl.Box([0, 0], [1, 1]), diffusion=lambda x: A(np.asarray(x)[:, 0]))
    return as_case(problem, union(map(sector, range(1, k + 1)), k), k)


def _woods_saxon() -> Line:
    return Line(0, INF, lambda r: -50 * special.expit((5 - r) / 0.6), 20.65253, breaks=(2.5, 5, 7.5), ceiling=BOUND)


def _double_well_rates(kT: float) -> Case:
    """The energy is (t² − 1)². The reference has walls where that is 80 kT."""

    def energy(t: np.ndarray) -> np.ndarray:
        return (t**2 - 1) ** 2

    wall = math.sqrt(1 + math.sqrt(80 * kT))
    levels = rates(energy, kT, -wall, wall, FEWEST_LEVELS)
    return as_case(rl.Langevin(rl.Space(1), lambda x: energy(np.asarray(x)[:, 0]), kT), levels, 2)


def _neumann_box(k: int, sides: list[float]) -> Case:
    levels = sums([closed_form((math.pi * np.arange(k) / side) ** 2) for side in sides], k)
    return as_case(rl.Problem(rl.Box([0] * len(sides), sides), boundary="neumann"), levels, k)


def _regular(k: int, sides: int) -> Case:
    angles = 2 * math.pi * np.arange(sides) / sides
    polygon = rl.Polygon(np.column_stack([np.cos(angles), np.sin(angles)]))
    return in_natural_units(Model(2, lambda *_: polygon, lambda count: elements.regular(sides, True, count)), k)


def _jump_across_a_square() -> Case:
    """`pitfalls.jump` along the first axis. With Neumann sides on the second, the lowest level stays the same."""
    on_interval, levels = pitfalls.jump()
    boundary = {(1, "lower"): "neumann", (1, "upper"): "neumann"}
    problem = rl.Problem(rl.Box([0, 0], [1, 1]), diffusion=on_interval.diffusion.function, boundary=boundary)
    return Case(problem, levels[:1])


# For solves in a space that is too small on purpose: the result must still be within its bars.
HARD = {
    "Coulomb": Case(rl.Problem(rl.Space(2), lambda x: -1 / x.norm(dim=1)), np.array([-1, -1 / 9, -1 / 9, -1 / 9])),
    "jump across a square": _jump_across_a_square(),
    "well in 3-D": cases.anharmonic(3, 4),
}

NAMED: dict[str, Callable[[], Case]] = {
    "periodic step": lambda: _line(3, _steps([0.5], 0.25, 10, walls=PERIODIC)),
    "far well": lambda: _line(1, unbounded.two_parabolas(centre=12, steepness=50, depth=51)),
    "far narrow well": lambda: _line(3, unbounded.two_parabolas(centre=34.7, steepness=641, depth=646)),
    "spike": lambda: _line(1, _spike()),
    "comb": lambda: _line(1, _steps(EIGHTHS, 2e-5, 1e4)),
    "one Robin end": lambda: _line(1, Line(walls=(DIRICHLET, 1))),
    "Lennard-Jones": lambda: _line(2, _lennard_jones()),
    "unequal ends": lambda: _line(2, _unequal_ends()),
    "ten barriers": lambda: _line(2, _steps(HALVES, 0.1, 100, upper=10, A=0.5)),
    "Airy": lambda: _line(3, Line(0, INF, np.positive, formula=lambda n: unbounded.airy_levels(DIRICHLET, n))),
    "Hermite": lambda: _line(3, unbounded.HERMITE),
    "a wall where A vanishes": lambda: _line(2, _bessel(0)),
    "Bessel's singular end": lambda: _line(2, _bessel(1 / 3)),
    "rate at kT = 0.5": lambda: _double_well_rates(0.5),
    "rate at kT = 0.1": lambda: _double_well_rates(0.1),
    "rate at kT = 0.03": lambda: _double_well_rates(0.03),
    "two materials": lambda: _two_materials(3),
    "hydrogen": lambda: _central(4, rl.Space(2), Line(0, INF, lambda r: -1 / r, ceiling=BOUND)),
    "round well": lambda: _central(3, rl.Ball(2, 4), Line(0, 4, lambda r: -50.0 * (r < 1), breaks=(1,))),
    "Woods–Saxon": lambda: _central(10, rl.Space(3), _woods_saxon()),
    "long box": lambda: _neumann_box(7, [1, 2, 9]),
    "ball": lambda: _central(5, rl.Ball(3), Line()),
    "24-gon": lambda: _regular(5, 24),
    "100-gon": lambda: _regular(5, 100),
}
