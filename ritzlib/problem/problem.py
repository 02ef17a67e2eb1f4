"""The eigenvalue problem −div(A∇u) + wu = λρu."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics import checks
from ritzlib.numerics.digest import close
from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.tensors import like
from ritzlib.problem.coefficient import Coefficient, refuse_symbols
from ritzlib.problem.domain import Domain
from ritzlib.problem.fingerprint import AGREEMENT, agrees, point_sets, summary, typical_size
from ritzlib.problem.walls import conditions

HIGHEST = 1e100
TINY_SHARE = 1e-12  # of a coefficient's typical size


class Problem:
    """The problem −div(A∇u) + wu = λρu, in any units.

    A coefficient is a number, or a function from points (n, d) to values (n,) or (n, 1), written with torch or NumPy.
    It is only called, never differentiated, and only inside the domain.

    Parameters
    ----------
    domain : Box, Ball, Polygon, Region, Space or Particles
    potential : float or callable, default 0.0
        w, of any sign. Up to three dimensions it may be singular at a point, and +∞ behind a hard wall. On
        `Particles` it may be singular where they meet each other or a centre.
    diffusion : float, callable or array_like, default 1.0
        A, positive. It may also be d numbers, or a symmetric positive definite d×d matrix.
    density : float or callable, default 1.0
        ρ, positive.
    boundary : str, Robin or dict, default "dirichlet"
        ``"dirichlet"``, ``"neumann"``, ``"periodic"`` or ``Robin(alpha)``, or a dict of those by ``domain.sides``.
        Sides left out are Dirichlet, as all of a `Region`'s must be. A wall of a box has no effect if A falls toward it
        as fast as the distance, or faster, as at the centre of a radial problem. The modes are then those that stay
        bounded.

    Examples
    --------
    >>> import ritzlib as rl
    >>> problem = Problem(rl.Box([0], [np.pi]), potential=lambda x: 2 * np.cos(2 * x[:, 0]))
    >>> rl.solve(problem, k=2).eigenvalues.round(6)
    array([-0.110249,  3.917025])
    """

    def __init__(
        self,
        domain: Domain,
        potential: Any = 0.0,
        diffusion: Any = 1.0,
        density: Any = 1.0,
        boundary: Any = "dirichlet",
    ) -> None:
        if not isinstance(domain, Domain):
            raise TypeError(f"domain must be a Box, Ball, Polygon, Region, Space or Particles, got {domain!r}")
        self.domain = domain
        self.potential = Coefficient("potential", 0.0 if potential is None else potential)
        self.density = Coefficient("density", density, positive=True)

        # A(x) = diffusion(x) · matrix
        self.diffusion = Coefficient("diffusion", diffusion if callable(diffusion) else 1.0, positive=True)
        self.matrix = _diffusion_matrix(1.0 if callable(diffusion) else diffusion, domain.dim)

        by_side = conditions(boundary, domain)
        self.dirichlet = np.array([condition == "dirichlet" for condition in by_side], dtype=bool)
        self.periodic = np.array([condition == "periodic" for condition in by_side], dtype=bool)
        self.alpha = np.array([getattr(condition, "alpha", 0.0) for condition in by_side])

    @property
    def coefficients(self) -> tuple[Coefficient, Coefficient, Coefficient]:
        """w, the scalar factor of A, and ρ."""
        return self.potential, self.diffusion, self.density

    @property
    def given(self) -> tuple[Coefficient, ...]:
        """The coefficients as the user gave them."""
        return self.coefficients

    def per_density(self, x: Tensor, checked: bool = True) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """w/ρ, the scalar factor of A/ρ, and log ρ at points (n, d) on the CPU. A constant has no axes."""

        def values(coefficient: Coefficient) -> np.ndarray:
            if coefficient.constant is not None:
                return np.array(coefficient.constant)
            found = coefficient.unchecked(x)
            if coefficient is self.potential:  # far up a wall, a formula may overflow
                found = found.clamp(max=HIGHEST)
            if checked:
                coefficient.check(x, found)
            return found.numpy()

        w, A, density = map(values, self.coefficients)
        if not checked:  # a weight that is about to underflow has no digits left
            density = np.where(np.minimum(A, density) > 1e-300, density, np.nan)
        with np.errstate(all="ignore"):
            return w / density if w.any() else w, A / density, np.log(density)

    def log_density(self, x: Tensor) -> Tensor:
        """log ρ (n,) at points (n, d), unchecked."""
        return self.density.unchecked(x).log()

    def log_diffusion(self, x: Tensor) -> Tensor:
        """The same for the scalar factor of A."""
        return self.diffusion.unchecked(x).log()

    @property
    def periods(self) -> np.ndarray:
        """The length (d,) of each periodic axis, and zero for the others."""
        return (
            np.where(self.periodic[::2], 2 * self.domain.half_widths, 0)
            if self.periodic.any()
            else np.zeros(self.domain.dim)
        )

    def wrapped(self, x: Tensor) -> Tensor:
        """The same points (n, d), brought back into the box along its periodic axes."""
        if not self.periodic.any():
            return x
        periods, center = like(self.periods, x), like(self.domain.center, x)
        return x - periods * torch.where(periods > 0, (x - center) / periods, 0).round()

    def rescaled_for(self, x: Tensor) -> tuple["Problem", float]:
        """A problem with the same eigenvalues whose ρ is a float near these points, and log of the factor taken out."""
        return self, 0.0

    def examine(self) -> list[str]:
        """Try the coefficients on a sample of the domain. Raises on a bad one, and returns warnings."""
        x, _ = Sampler(self.domain, torch.Generator().manual_seed(0)).interior(4096)
        ambiguities = [coefficient.examine(x) for coefficient in self.given]
        if self.domain.bounded:  # otherwise the scale is not known yet, and a formula may overflow far out
            for coefficient in self.given:
                coefficient(x)
        return [ambiguity for ambiguity in ambiguities if ambiguity]

    def confined(self) -> "Problem":
        """A copy whose coefficients take the value at the nearest wall if a solver looks outside the domain."""
        problem = copy.copy(self)
        problem.potential, problem.diffusion, problem.density = map(copy.copy, self.coefficients)
        for coefficient in problem.coefficients:
            coefficient.confined_to = self.domain
        return problem

    def fingerprint(self, box: Any = None) -> dict[str, Any]:
        """What tells this problem from others, as JSON can hold it: its numbers, and a summary of each coefficient.

        `box` is the lower and the upper corner of where the modes live. Without a finite one, the coefficients are
        sampled on the whole domain, which may step over a narrow well.
        """
        box = _finite_box(box) or _finite_box(self.domain.bounds())
        problem, sets = self.confined(), point_sets(self.domain, box)
        units = problem._units(sets[0], box)
        summaries = {given.name: summary(given, unit, sets) for given, unit in zip(problem.given, units)}
        return self._numbers() | {"box": box, "coefficients": summaries}

    def differences(self, fingerprint: dict[str, Any]) -> Iterator[str]:
        """The names of the parts that differ from a `fingerprint` by more than rounding. Its domain may be None."""
        numbers = self._numbers()
        if not close(numbers["domain"], fingerprint["domain"] or numbers["domain"]):
            yield "domain"
            return
        for name in ("boundary", "kT"):
            if not close(numbers.get(name), fingerprint.get(name), AGREEMENT):
                yield name
        roots = np.sqrt(self.matrix.diagonal())
        if (abs(self.matrix - fingerprint["diffusion matrix"]) > AGREEMENT * np.outer(roots, roots)).any():
            yield "diffusion matrix"
        sets, stored = point_sets(self.domain, fingerprint["box"]), fingerprint["coefficients"]
        for given in self.confined().given:
            if given.name not in stored or not agrees(given, stored[given.name], sets):
                yield given.name

    def _numbers(self) -> dict[str, Any]:
        """All that defines the problem, apart from its coefficients."""
        return {
            "domain": [type(self.domain).__name__, self.domain.arguments()],
            "boundary": [self.dirichlet.tolist(), self.periodic.tolist(), self.alpha.tolist()],
            "diffusion matrix": self.matrix.tolist(),
        }

    def _units(self, x: Tensor, box: Any) -> list[float]:
        """For each of the `given` coefficients, the size below which its values hardly matter.

        For w that is the kinetic energy A/L² in a box of side L. Of A and ρ, even tiny values matter relatively.
        """
        w, A, density = (typical_size(coefficient, x) for coefficient in self.coefficients)
        kinetic = TINY_SHARE * w
        if box is not None:
            kinetic = A * float((self.matrix.diagonal() / np.ptp(box, axis=0) ** 2).sum())
        return [kinetic, TINY_SHARE * A, TINY_SHARE * density]

    def _definition(self) -> tuple:
        """What `digest` follows where the user's code holds a problem."""
        return self._numbers(), [(given.constant, given.function) for given in self.given]


def _finite_box(box: Any) -> list[list[float]] | None:
    """The corners as lists, or None if they are infinite, or NaN as after a run that diverged."""
    if box is None or not np.isfinite(box).all() or not np.less(*box).all():
        return None
    return np.array(box, dtype=float).tolist()


def _diffusion_matrix(value: Any, dim: int) -> np.ndarray:
    refuse_symbols("diffusion", value)
    matrix = checks.array("diffusion", value)
    if matrix.shape in ((), (dim,)):
        matrix = np.eye(dim) * matrix
    if matrix.shape != (dim, dim):
        raise ValueError(f"diffusion must be a number, {dim} numbers or a {dim}×{dim} matrix, got shape {matrix.shape}")
    if abs(matrix - matrix.T).max() > 1e-6 * abs(matrix).max():
        raise ValueError("diffusion must be a symmetric matrix")
    if np.linalg.eigvalsh(matrix)[0] <= 0:
        raise ValueError("diffusion must be positive (as a matrix, positive definite)")
    return (matrix + matrix.T) / 2
