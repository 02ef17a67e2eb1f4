"""The paper's experiments as runs, shared by the notebooks that draw, compare and summarise them.

"As printed" follows the text. "As plotted" follows the figures: other potentials, and a boundary penalty of
``ε₁|Ω|/|∂Ω|``. Notebooks 03 to 05 give the evidence.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from ritzlib import Ball, Box, Penalized, Problem, Result
from ritzlib.compendium import exact
from ritzlib.compendium.runs import Solve
from ritzlib.penalized.points import bubble_sampler

# Powers of e stand for exp, so that each function takes tensors and arrays alike.
POTENTIALS: dict[str, Callable[[Any], Any]] = {
    "π²t²": lambda t: math.pi**2 * t**2,
    "exp(2−t²)": lambda t: math.e ** (2 - t**2),
    "t²": lambda t: t**2,
    "exp(−πt)": lambda t: math.e ** (-math.pi * t),
}
SMOKE: dict[str, Any] = dict(width=8, steps=8, points=32, boundary_points=16, evaluation_points=1024)

_SIZES = ("width", "steps", "points", "boundary_points", "core_points")
_COMPARISON_SEED = 2**61  # far from the small seeds of the runs, so the points are not training points
_COMPARISON_POINTS = 2**15  # Sobol points are balanced in powers of two


@dataclass(frozen=True)
class Experiment:
    """One problem of the paper with its published settings: −Δ + Σ w(x_i) on the unit cube, or −Δ on the unit ball.

    Parameters
    ----------
    dim : int
        The dimension d.
    potential : str or None
        The name of w in ``POTENTIALS``, or None for the ball.
    eps1 : float
        The boundary penalty ε₁, as the paper states it.
    eps2 : float
        The penalty ε₂ on the norm and on the overlaps with earlier modes.
    width : int
        The width of each network.
    steps : int or tuple of int
        The training steps, for all networks or for each in turn.
    points : int
        The number of interior points.
    boundary_points : int
        The number of boundary points.
    core_points : int, default 0
        The number of further interior points, within half the radius of the ball.
    as_printed : bool, default False
        Whether the penalty is ε₁, as in the text, or ``ε₁|Ω|/|∂Ω|``, as in the figures.

    Examples
    --------
    >>> from ritzlib.compendium import paper
    >>> disk = paper.Experiment(2, None, 1000, 200, width=20, steps=100, points=256, boundary_points=64)
    >>> disk.penalty
    500.0
    >>> disk.spectrum(1).round(2), disk.robin(1).round(2)
    (array([5.78]), array([5.76]))
    """

    dim: int
    potential: str | None
    eps1: float
    eps2: float
    width: int
    steps: int | tuple[int, ...]
    points: int
    boundary_points: int
    core_points: int = 0
    as_printed: bool = False

    @property
    def problem(self) -> Problem:
        """The Dirichlet problem."""
        if self.potential is None:
            return Problem(Ball(self.dim))
        w = POTENTIALS[self.potential]
        return Problem(self._unit_cube(), lambda x: w(x).sum(1))

    @property
    def penalty(self) -> float:
        """The boundary penalty in effect."""
        if self.as_printed:
            return float(self.eps1)
        surface_to_volume = self.dim if self.potential is None else 2 * self.dim
        return self.eps1 / surface_to_volume

    def spectrum(self, k: int = 3, alpha: float = math.inf) -> np.ndarray:
        """The exact Dirichlet eigenvalues (k,), or the Robin ones for a finite α.

        Parameters
        ----------
        k : int, default 3
            The number of eigenvalues.
        alpha : float, default inf
            The Robin constant in ∂u/∂n + αu = 0.
        """
        if self.potential is None:
            return exact.ball(Ball(self.dim), k, alpha)
        return exact.box(self._unit_cube(), k, POTENTIALS[self.potential], alpha)

    def robin(self, k: int = 3) -> np.ndarray:
        """The exact Robin eigenvalues (k,) for α = ``penalty``, which a perfect minimiser of the loss would return.

        Parameters
        ----------
        k : int, default 3
            The number of eigenvalues.
        """
        return self.spectrum(k, self.penalty)

    def percent_errors(self, result: Result) -> tuple[np.ndarray, np.ndarray]:
        """The signed errors of the eigenvalues from the Robin ones, and of the corrected ones from the Dirichlet ones.

        Parameters
        ----------
        result : Result
            A run of this experiment.
        """
        k = len(result.eigenvalues)
        from_robin = result.eigenvalues / self.robin(k) - 1
        from_dirichlet = result.corrected_eigenvalues / self.spectrum(k) - 1
        return 100 * from_robin, 100 * from_dirichlet

    def run(self, profile: str, k: int = 3, seed: int = 0, **settings: Any) -> Solve:
        """The run that trains this experiment, not yet computed.

        Parameters
        ----------
        profile : str
            "paper" for the published sizes and recipe, "standard" for the library's, "smoke" for tiny sizes. If the
            paper trains later networks for longer than the first, "standard" does so by the same factors.
        k : int, default 3
            The number of eigenpairs.
        seed : int, default 0
            Added to the notebook's seed.
        **settings
            Arguments of ``Penalized``. They override the published sizes, but not those of ``SMOKE``.
        """
        settings = {"restarts": 0} | settings  # they start from a classical basis, and the figures are about networks
        if profile == "paper":
            published = {name: getattr(self, name) for name in _SIZES}
            method = Penalized.paper(self.penalty, self.eps2, **(published | settings))
        elif profile == "smoke":
            method = Penalized(self.penalty, self.eps2, **(settings | SMOKE))
        else:
            settings.setdefault("steps", self._standard_steps(k))
            method = Penalized(self.penalty, self.eps2, **settings)
        return Solve(self.problem, k, method.sized_for(self.dim), seed)

    def _standard_steps(self, k: int) -> tuple[int, ...] | None:
        """The default steps for the first network, and for the later ones in the published proportions to it."""
        if isinstance(self.steps, int):
            return None
        published = np.pad(self.steps, (0, k), mode="edge")[:k]
        first = Penalized().sized_for(self.dim).steps
        return tuple((first * published // published[0]).tolist())

    def _unit_cube(self) -> Box:
        return Box([0] * self.dim, [1] * self.dim)


# The columns are dim, potential, eps1, eps2, width, steps, points, boundary_points and core_points.
SQUARE = Experiment(2, "exp(2−t²)", 1000, 200, 100, 10_000, 10_000, 3000)
HIGH_DIMENSIONAL = {
    "cube_square": Experiment(10, "π²t²", 2000, 1000, 150, 100_000, 200_000, 80_000),
    "cube_exponential": Experiment(10, "exp(2−t²)", 2000, 500, 150, 100_000, 200_000, 80_000),
    "ball_10": Experiment(10, None, 2000, 600, 60, 50_000, 200_000, 80_000),
    "ball_20": Experiment(20, None, 5000, 3000, 120, (100_000, 200_000, 200_000), 500_000, 200_000, 50_000),
}

Trained = dict[str, tuple[Experiment, Result]]


def published_values(case: Experiment, published: dict[str, Any]) -> list[float | None]:
    """The paper's three eigenvalues for exactly this experiment, or three None.

    Parameters
    ----------
    case : Experiment
    published : dict
        The content of ``data/published.json``.

    Examples
    --------
    >>> published_values(HIGH_DIMENSIONAL["ball_10"], {"ball_10": {"values": [57.21, 76.18, 76.23]}})
    [57.21, 76.18, 76.23]
    """
    for name, experiment in HIGH_DIMENSIONAL.items():
        if experiment == case and name in published:
            return published[name]["values"]
    return [None] * 3


class Accuracy(NamedTuple):
    """The largest errors of some runs, in percent.

    Parameters
    ----------
    raw : float
        From the Dirichlet values. This is the figure to set beside a published one.
    robin : float
        From the Robin values: what training leaves.
    corrected : float
        Of the corrected eigenvalues, from the Dirichlet values.

    Examples
    --------
    >>> print(Accuracy(2.8, 0.63, 0.9))
    up to 2.8% from Dirichlet, 0.90% once corrected; 0.63% from Robin
    """

    raw: float
    robin: float
    corrected: float

    @classmethod
    def of(cls, trained: list[tuple[Experiment, Result]]) -> "Accuracy":
        """Over all eigenvalues of these pairs of an experiment and its run."""
        raw = [100 * (run.eigenvalues / case.spectrum(len(run.eigenvalues)) - 1) for case, run in trained]
        robin, corrected = zip(*(case.percent_errors(run) for case, run in trained))
        return cls(*(float(abs(np.concatenate(errors)).max()) for errors in (raw, robin, corrected)))

    def __str__(self) -> str:
        return (
            f"up to {self.raw:.1f}% from Dirichlet, {self.corrected:.2f}% once corrected; {self.robin:.2f}% from Robin"
        )


def sizes_table(trained: Trained) -> tuple[list[str], list[list[Any]]]:
    """The header and rows of a table of the published sizes and ours, two rows for each experiment.

    Parameters
    ----------
    trained : dict
        Maps a name to an ``Experiment`` and the ``Result`` of its run.

    Examples
    --------
    >>> from ritzlib.compendium import paper
    >>> header, rows = paper.sizes_table({})
    >>> header[1:]
    ['width', 'steps for each network', 'interior, boundary points', 'time']
    """
    rows: list[list[Any]] = []
    for name, (case, result) in trained.items():
        published_points = [case.points + case.core_points, case.boundary_points]
        rows.append([f"{name}, published", case.width, case.steps, published_points, "not given (V100)"])
        ours = result.record["settings"]
        our_points = [ours["points"] + ours["core_points"], ours["boundary_points"]]
        our_time = f"{result.record['seconds']:.0f} s ({result.record['hardware']})"
        rows.append([f"{name}, ours", ours["width"], ours["steps"], our_points, our_time])
    return ["", "width", "steps for each network", "interior, boundary points", "time"], rows


def values_table(trained: Trained, published: dict[str, Any]) -> tuple[list[str], list[list[Any]]]:
    """The header and rows of a table of the three lowest eigenvalues: published, ours and exact.

    Parameters
    ----------
    trained : dict
        Maps a name to an ``Experiment`` and the ``Result`` of its run.
    published : dict
        Maps a name to ``{"values": [λ₁, λ₂, λ₃]}``. An experiment without published values gets dashes.

    Examples
    --------
    >>> from ritzlib.compendium import paper
    >>> header, rows = paper.values_table({}, {})
    >>> header[1:6]
    ['k', 'published', 'ours', 'error bar', 'Robin']
    """
    header = ["", "k", "published"]
    header += ["ours", "error bar", "Robin", "from it (%)"]
    header += ["corrected", "Dirichlet", "from it (%)"]
    rows: list[list[Any]] = []
    for name, (case, result) in trained.items():
        label = name if result.converged else f"{name} (flagged)"
        theirs = published_values(case, published)
        from_robin, from_dirichlet = case.percent_errors(result)
        raw = [result.eigenvalues, result.errors, case.robin(), from_robin]
        corrected = [result.corrected_eigenvalues, case.spectrum(), from_dirichlet]
        for k, cells in enumerate(zip(theirs, *raw, *corrected), start=1):
            rows.append([label, k, *cells])
    return header, rows


def comparison_points(case: Experiment) -> tuple[np.ndarray, np.ndarray]:
    """Fixed points (n, d) and importance weights (n,) for comparing eigenfunctions in L².

    Parameters
    ----------
    case : Experiment
        The experiment whose domain is sampled.

    Examples
    --------
    >>> from ritzlib.compendium import paper
    >>> x, weights = paper.comparison_points(paper.SQUARE)
    >>> x.shape, weights.shape
    ((32768, 2), (32768,))
    """
    generator = torch.Generator().manual_seed(_COMPARISON_SEED)
    sampler = bubble_sampler(case.problem, generator)
    x, weights = sampler.interior(_COMPARISON_POINTS)
    return x.numpy(), weights.numpy()


def project(u: np.ndarray, space: np.ndarray, weights: Any = 1.0) -> tuple[np.ndarray, float]:
    """The coefficients c (m,) that minimise ‖u − Vc‖, and the relative distance ‖u − Vc‖/‖u‖, in weighted L².

    Parameters
    ----------
    u : ndarray
        The values (n,) of a function at n points.
    space : ndarray
        The values V (n, m) of the m functions that span the space.
    weights : float or ndarray, default 1.0
        The weights (n,) of the points, or one weight for all.

    Examples
    --------
    >>> import numpy as np
    >>> from ritzlib.compendium import paper
    >>> coefficients, distance = paper.project(np.array([3.0, 4.0]), np.array([[1.0], [0.0]]))
    >>> coefficients.round(6), round(distance, 6)
    (array([3.]), 0.8)
    """
    root_weights = np.sqrt(weights)
    weighted_u = u * root_weights
    weighted_space = (space.T * root_weights).T
    coefficients = np.linalg.lstsq(weighted_space, weighted_u)[0]
    residual = weighted_u - weighted_space @ coefficients
    return coefficients, float(np.linalg.norm(residual) / np.linalg.norm(weighted_u))
