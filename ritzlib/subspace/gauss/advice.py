"""The words that both trial spaces use to say where and why they miss the tolerance."""

import math

import numpy as np

from ritzlib.subspace.locate.scaling import ScaledProblem

FINITE_ELEMENTS = "finite elements on a mesh that is refined there are the right tool"


def place(problem: ScaledProblem, y: np.ndarray) -> str:
    """The point y (d,) in the user's coordinates, to about a thousandth of the truncated domain's size."""
    origin, axes = problem.truncated.origin, problem.truncated.axes
    digits = 3 - math.floor(math.log10(abs(axes).max()))
    coordinates = (origin + y @ axes).round(digits) + 0  # adding zero removes the sign of −0
    return "x = (" + ", ".join(f"{coordinate:.12g}" for coordinate in coordinates) + ")"


def rough_coefficient(problem: ScaledProblem, y: np.ndarray, remedy: str = FINITE_ELEMENTS) -> str:
    return f"a coefficient has a jump, a cusp, a singularity or a narrow feature near {place(problem, y)}; {remedy}"
