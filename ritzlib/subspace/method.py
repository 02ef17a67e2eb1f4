"""Our method: all k modes span the space that minimises the sum of its Ritz values."""

import copy
from dataclasses import asdict, dataclass, replace
from typing import Any

import torch

from ritzlib.numerics import checks
from ritzlib.numerics.control import Control
from ritzlib.numerics.tensors import threads
from ritzlib.problem import Problem
from ritzlib.problem.domain import MAX_GAUSS_DIM
from ritzlib.result import Modes, Result
from ritzlib.result.origin import problem_differences
from ritzlib.subspace.convergence import make_result
from ritzlib.subspace.estimate import Estimate, Units
from ritzlib.subspace.format_1 import DeepModes
from ritzlib.subspace.format_1.confirm import quotients_by_differences
from ritzlib.subspace.gauss.choice import rayleigh_quotients, solve_by_gauss_rules
from ritzlib.subspace.gauss.loop import WIDTH, Settings
from ritzlib.subspace.modes import TruncatedModes
from ritzlib.subspace.sampled.confirm import DEVIATIONS, quotients
from ritzlib.subspace.sampled.network import MixtureModes
from ritzlib.subspace.sampled.run import Run

MAX_DIM = 64
MAX_K_GAUSS, MAX_K_SAMPLED = 200, 128
AIM_GAUSS, AIM_SAMPLED = 1e-8, 2e-5  # the relative errors at which a solve without a `tol` stops
ACCEPTED_GAUSS, ACCEPTED_SAMPLED = 1e-5, 1e-2  # and those up to which it counts as converged
SPARE = 2  # modes beyond k: they show whether k cuts a cluster, also one of three
MOST_THREADS = 2  # more cost more than they give on layers this small

Solved = tuple[Estimate, Units, "Subspace"]  # the last has the sizes that were used


@dataclass(frozen=True)
class Subspace:
    """Our own method, and the default: one trial space for all k eigenpairs, and no penalties to tune.

    In one to three dimensions, where k ≤ 200, it refines a classical basis: piecewise polynomials on boxes and `Space`,
    and sines on polygons and balls. Above, and on any `Region` or `Particles`, where k ≤ 128 and d ≤ 64, it trains a
    network on sampled points. The settings from `points` to `own_exponents` serve that network alone. Those from
    `estimator` on switch an ingredient off.

    Parameters
    ----------
    tol : float, default None
        Stop once the estimated error, relative to the spectrum's scale, is below this; a result that misses it is not
        converged. With None, the aim is 1e-8 and 1e-5 is accepted; on sampled points, 2e-5 and 1e-2. There a `tol`
        that the usual budget misses buys a second stage, with a larger network and batch and about four times the work.
    steps : int, default None
        The whole budget of training steps. None takes a minute or two, or about five with identical particles. A layer
        of sines trains only once it can grow no more. Piecewise polynomials have nothing to train, and ignore this.
    width : int, default None
        Of each well's two hidden layers; None is 64 at first. With Gauss rules, the most sines, or the most polynomials
        on one axis; None is 2000, and a larger width also allows more time.
    spare : int, default None
        Modes found beyond k. None is two, or as many as leave a gap above them.
    points : int, default 512
        Used in each step; at least twelve for each mode are.
    evaluation_points : int, default 2^19
        The most that the final estimate draws. A second stage draws six times as many. With p > 4 permutations of
        identical particles it draws 4/p of these.
    learning_rate : float, default 0.003
        For residuals of a thousandth of the well's level spacing. It goes with their root, to five times this.
    estimator : str, default "residual"
        Or the usual ``"gradient"``.
    optimizer : str, default "soap"
        Or ``"adam"``.
    adaptive : bool, default True
        Walkers that follow a tempered density, which reaches into the modes' tails. With False they follow ρΣu².
    own_exponents : bool, default True
        On `Particles`, further envelopes, each of which holds some particles loosely.
    normal_modes : bool, default True
        Turn the axes to the potential's normal modes, unless the domain is a box, or `Particles` with `centers`.
    corners : bool, default True
        The singular functions at a polygon's corners.

    Examples
    --------
    >>> import ritzlib as rl
    >>> rl.solve(rl.Problem(rl.Ball(2)), k=3, method=Subspace(tol=1e-6)).eigenvalues.round(4)
    array([ 5.7832, 14.682 , 14.682 ])
    """

    tol: float | None = None
    steps: int | None = None
    width: int | None = None
    spare: int | None = None
    points: int = 512
    evaluation_points: int = 2**19
    learning_rate: float = 3e-3
    estimator: str = "residual"
    optimizer: str = "soap"
    adaptive: bool = True
    own_exponents: bool = True
    normal_modes: bool = True
    corners: bool = True

    def __post_init__(self) -> None:
        for name in ("tol", "learning_rate"):
            checks.field(self, name, checks.number, positive=True)
        checks.field(self, "steps", checks.integer, least=0)
        checks.field(self, "width", checks.integer, least=4, most=4000)
        checks.field(self, "spare", checks.integer, least=0, most=MAX_K_SAMPLED)
        checks.field(self, "points", checks.integer, least=256, most=2**16)
        checks.field(self, "evaluation_points", checks.integer, least=4096)
        checks.choice("estimator", self.estimator, ("residual", "gradient"))
        checks.choice("optimizer", self.optimizer, ("soap", "adam"))
        for name in ("adaptive", "own_exponents", "normal_modes", "corners"):
            checks.choice(name, getattr(self, name), (True, False))

    def sized_for(self, dim: int, k: int) -> "Subspace":
        """These settings, with the open sizes of a solve on Gauss rules filled in."""
        return replace(self, width=self.width or WIDTH) if dim <= MAX_GAUSS_DIM else self

    def solve(self, problem: Problem, k: int, control: Control, start: Result | None = None) -> Result:
        """Find the modes and their error bars. Call `ritzlib.solve`, which makes the `control` and keeps a record."""
        dim = checks.integer("dim, for Subspace,", problem.domain.dim, 1, MAX_DIM)
        has_gauss_rule = problem.domain.has_gauss_rule
        checks.integer(f"k, in {dim} dimensions,", k, 1, MAX_K_GAUSS if has_gauss_rule else MAX_K_SAMPLED)
        earlier = None if start is None else _modes_to_continue(start, problem)
        goes_on = start is not None and not problem_differences(problem, start.record)
        problem = problem.confined()
        with control.interruptible():
            if has_gauss_rule:
                estimate, units, sizes = self._by_gauss_rules(problem, k, earlier, control)
            else:
                estimate, units, sizes = self._by_sampling(problem, k, earlier, goes_on, control)
        accepted = self.tol or (ACCEPTED_GAUSS if has_gauss_rule else ACCEPTED_SAMPLED)
        result = make_result(problem, units, k, estimate, accepted)
        result.record["sizes"] = asdict(sizes)
        return result

    def _by_gauss_rules(self, problem: Problem, k: int, earlier: Any, control: Control) -> Solved:
        if self.width is not None and self.width < k + (self.spare or SPARE):
            raise ValueError(f"width must be at least k plus the spare modes, got {self.width}")
        if control.checkpoint is not None:
            raise ValueError("checkpoint is for runs that train; here Subspace goes on from a result given as start")
        settings = self._gauss_settings(problem, k)
        with threads(1):  # a second thread costs more than it gives on matrices this small
            scaled, estimate = solve_by_gauss_rules(problem, settings, earlier, control)
        return estimate, scaled.units, self.sized_for(problem.domain.dim, k)

    def _by_sampling(self, problem: Problem, k: int, earlier: Any, goes_on: bool, control: Control) -> Solved:
        with threads(min(torch.get_num_threads(), MOST_THREADS)):
            run = Run(problem, k, self, self.tol or AIM_SAMPLED, control)
            estimate, units = run.solve(earlier, goes_on)
        return estimate, units, replace(self, steps=run.stage.steps, width=run.stage.width)

    def confirms(self, problem: Problem, result: Result) -> bool:
        """Whether a result's weights give its eigenvalues anew, to within its bars and the sampling noise."""
        problem, modes, k = problem.confined(), result.modes, len(result.eigenvalues)
        if isinstance(modes, MixtureModes):
            found, noise = quotients(modes, problem, k, seed=2**62)
        elif isinstance(modes, DeepModes):
            found, noise = quotients_by_differences(result, problem)
        else:
            assert isinstance(modes, TruncatedModes)
            found, slack = rayleigh_quotients(modes, problem, self._gauss_settings(problem, k))
            noise = slack / DEVIATIONS
        return bool((abs(found[:k] - result.eigenvalues) <= DEVIATIONS * noise[:k] + result.errors).all())

    def _gauss_settings(self, problem: Problem, k: int) -> Settings:
        count = k + (SPARE if self.spare is None else max(1, self.spare))
        rounding = max(coefficient.rounding for coefficient in problem.given)  # no refinement can undo that
        tol = max(self.tol or AIM_GAUSS, rounding)
        return Settings(k, count, tol, self.width or WIDTH, self.steps, self.corners, self.normal_modes)


def _modes_to_continue(start: Result, problem: Problem) -> Modes:
    """A copy of the modes of `start`, if a solve of this problem can begin from them."""
    if not isinstance(start, Result) or not isinstance(start.modes, TruncatedModes | MixtureModes):
        raise TypeError("start must be a result of Subspace")
    same_sides = [problem.dirichlet.tolist(), problem.periodic.tolist()] == start.record["walls"][1:]
    if not (same_sides and start.modes.domain.matches(problem.domain)):
        raise ValueError("start must be a result for the same domain and the same Dirichlet and periodic sides")
    return copy.deepcopy(start.modes)
