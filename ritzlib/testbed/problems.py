"""The named problems, with their reference values and where these come from."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import special

from ritzlib import Box, Problem, Space
from ritzlib.compendium import cases, exact, inseparable
from ritzlib.compendium.cases import Case
from ritzlib.numerics import checks


@dataclass(frozen=True)
class Benchmark:
    """A `Case` that is computed when it is first asked for, with the source and the accuracy of its values.

    Parameters
    ----------
    case : callable
        Without arguments, it returns the `Problem` and its k lowest eigenvalues.
    source : str
        Where the values come from.
    digits : int
        They are trusted to 10^−digits of the largest.

    Examples
    --------
    >>> square = PROBLEMS["square"]
    >>> square.dim, square.k, square.eigenvalues.round(3), square.digits
    (2, 3, array([30.997, 60.541, 60.541]), 10)
    """

    case: Callable[[], Case | tuple[Problem, np.ndarray]]
    source: str
    digits: int

    @cached_property
    def reference(self) -> Case:
        """The problem and its values, with the uncertainty that `digits` stands for."""
        problem, eigenvalues = self.case()
        spectrum = np.sort(checks.array("the reference eigenvalues", eigenvalues).ravel())
        scale = abs(spectrum).max() or 1.0
        return Case(problem, spectrum, 10.0**-self.digits * scale)

    @property
    def problem(self) -> Problem:
        return self.reference.problem

    @property
    def eigenvalues(self) -> np.ndarray:
        return self.reference.spectrum.copy()

    @property
    def k(self) -> int:
        return self.reference.k

    @property
    def dim(self) -> int:
        return self.problem.domain.dim


def _empty_cube(dim: int, k: int) -> Case:
    """−Δ on the unit cube."""
    box = Box([0] * dim, [1] * dim)
    return Case(Problem(box), exact.box(box, k))


def _oscillator(dim: int, k: int) -> Case:
    """−Δ + ‖x‖² on R^d."""
    levels = cases.level_sums([2.0 * np.arange(k + 1) + 1] * dim, k)
    return Case(Problem(Space(dim), lambda x: x.square().sum(1)), levels)


def _mathieu() -> Case:
    """w = 2 cos 2x on (0, π)."""
    return Case(Problem(Box([0], [math.pi]), lambda x: 2 * (2 * x[:, 0]).cos()), special.mathieu_b(np.arange(1, 6), 1))


CLOSED = "a closed form"
SUMS = "sums of the levels of one axis, from a Legendre–Galerkin solve"
BESSEL = "zeros of Bessel functions"
PRUNED = "a pruned basis of products of one-site states, with an estimate of what it leaves out"
LAPPY = "as quoted in lappy/reference.py of github.com/hjrrockies/lappy, commit 80e9e78"
DRAKE = "G. W. F. Drake, Springer Handbook of Atomic, Molecular, and Optical Physics (2006)"

PROBLEMS = {
    # The paper's, as its figures show them.
    "square": Benchmark(partial(cases.cube, 2, 3, "exp(2−t²)"), SUMS, 10),
    "cube_square": Benchmark(partial(cases.cube, 10, 3), SUMS, 10),
    "cube_exponential": Benchmark(partial(cases.cube, 10, 3, "exp(2−t²)"), SUMS, 10),
    "ball_10": Benchmark(partial(cases.ball, 10, 3), BESSEL, 10),
    "ball_20": Benchmark(partial(cases.ball, 20, 3), BESSEL, 10),
    # The usual ones of the literature.
    "interval": Benchmark(partial(_empty_cube, 1, 4), CLOSED, 10),
    "mathieu": Benchmark(_mathieu, "Mathieu's characteristic values b_n(1), from SciPy", 10),
    "disk": Benchmark(partial(cases.ball, 2, 6), BESSEL, 10),
    "l_shape": Benchmark(lambda: cases.POLYGONS["L-shape"], f"published values, {LAPPY}", 10),
    "drum": Benchmark(lambda: cases.POLYGONS["first drum"], f"T. A. Driscoll, SIAM Review 39 (1997), {LAPPY}", 10),
    "oscillator_2": Benchmark(partial(_oscillator, 2, 6), CLOSED, 14),
    "hydrogen": Benchmark(inseparable.hydrogen, CLOSED, 14),
    "well_5": Benchmark(partial(_empty_cube, 5, 1), CLOSED, 10),
    "chain_10": Benchmark(partial(cases.chain, 10, 11), CLOSED, 14),
    "anharmonic_10": Benchmark(partial(cases.anharmonic, 10, 11), f"{SUMS}, in the frame where it separates", 9),
    "cube_50": Benchmark(partial(cases.cube, 50, 1), SUMS, 10),
    "hopping": Benchmark(inseparable.slanted_double_well, "a basis of sines along the line through the wells", 9),
    # Those that are no product of one-dimensional problems along any axes.
    "ellipse": Benchmark(inseparable.ellipse, "a Galerkin solve with polynomials of degree 30", 9),
    "simplex": Benchmark(inseparable.simplex, CLOSED, 14),
    "correlated": Benchmark(partial(cases.correlated, 10), "the potential is made for a given ground state", 14),
    "ring": Benchmark(inseparable.phi4_ring, PRUNED, 5),
    "rotors": Benchmark(inseparable.rotors, PRUNED, 5),
    "helium": Benchmark(inseparable.helium, DRAKE, 9),
    # Identical particles.
    "lithium": Benchmark(inseparable.lithium, "Z.-C. Yan, M. Tambasco and G. W. F. Drake, Phys. Rev. A 57 (1998)", 9),
    "trapped_fermions": Benchmark(inseparable.springs, CLOSED, 14),
}
