"""`Penalized`: the settings of the paper's method, and the way from them to a result."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from ritzlib.numerics import checks
from ritzlib.numerics.control import Control
from ritzlib.numerics.sampling import Sampler
from ritzlib.numerics.tensors import threads
from ritzlib.own.loss import Loss, check_loss
from ritzlib.own.network import NetworkFactory, build_network, check_network, trainable
from ritzlib.own.optimizer import OptimizerFactory, check_optimizer
from ritzlib.own.points import Sampling, check_sampling, follows_seed
from ritzlib.penalized.bars import estimate_eigenvalues, measure
from ritzlib.penalized.modes import MAX_K, NetworkPerMode
from ritzlib.penalized.network import ResidualNet
from ritzlib.penalized.settings import Settings
from ritzlib.penalized.training import OPTIMIZERS, Training
from ritzlib.penalized.trial_space import sampler_following
from ritzlib.problem import Domain, Problem
from ritzlib.result import Result
from ritzlib.result.origin import RunIdentity

ONE_THREAD_UP_TO = 2**18  # points × width; on smaller layers a second thread costs more than it gives
MOST_PENALISED_WALLS = 20  # a 10-D box's; the plain network cannot learn to vanish on many more (notebook 15)
FACTOR_NOTE = (
    f"with over {MOST_PENALISED_WALLS} Dirichlet walls, the network is multiplied by a factor that vanishes on them, "
    "in place of the paper's penalty; give a finite boundary_penalty to have that"
)


@dataclass(frozen=True)
class Penalized:
    """The method of Ji et al. (2024): one network for each eigenvalue, trained in turn on a penalised energy.

    Each network ξ minimises ½ a(ξ,ξ) + (ε₂/4) [(‖ξ‖² − 1)² + 2 Σ overlap²], with the overlaps of the earlier ones.
    The energy a includes ε₁ ∫ξ² over the Dirichlet walls, and so do the eigenvalues a(ξ,ξ)/‖ξ‖², as the paper's do.

    The defaults are our recipe for a CPU, and `Penalized.paper` gives the paper's. It needs a finite Box, a Ball or a
    Polygon, walls that are not periodic, and k ≤ 20. A result is flagged if its estimated training error is over 2% of
    the spectrum's scale, which is the largest of |λ₁|, |λ_k| and the first gap.

    Parameters
    ----------
    boundary_penalty : float, default None
        ε₁. ``math.inf`` is not in the paper: it multiplies the network by a factor that vanishes on the Dirichlet walls
        of a Box or Ball, and leaves no bias. None leaves a bias of about 0.5% up to three dimensions, and 2% above or
        without the `schedule`. On a Box with over 20 Dirichlet walls None takes the factor, unless the points are
        uniform.
    constraint_penalty : float, default None
        ε₂, which must exceed λ_k and λ_k − λ₁. None also measures the potential from its mean in a trial ground
        state, so that potentials of any sign and size train alike; the ε₂ in the record then goes with that shift.
    width : int, default None
        Of the built-in network. None is max(32, 2d + 8). With your own, it only sizes the blocks of a large batch.
    depth : int, default 4
        The built-in network's number of residual blocks.
    steps : int or tuple of int, default None
        For each network. None is 1200 up to two dimensions, 2000 up to five, and 4000 above. For Adam without a
        schedule, as in the paper's recipe, it is 5000 up to five dimensions.
    points : int, default None
        Interior points at each step. None is 256, 1024 or 2048, likewise. It is 2048 for the paper's recipe, and at
        most 1024 with the factor.
    boundary_points : int, default None
        At each step. None is a quarter of `points`, and at least 64.
    core_points : int, default 0
        More uniform points at each step, in the inner half of a Ball's radius.
    pool : (int, int), default None
        Draw each step's points from this many fixed interior and boundary points: uniform ones, or inside those of
        your own `sampling`. None draws fresh ones.
    sampling : str or callable, default "adaptive"
        ``"adaptive"`` follows u² and the gradient; ``"uniform"`` is the paper's. Your own is a function
        ``(n, generator)`` that returns interior points (n, d) and weights (n,), with Σ weight · f(x) ≈ ∫f. Draw with
        that torch generator, on its device. The boundary points are then uniform.
    sobol : bool, default True
        Sobol' points in place of independent ones, unless there is a `pool`.
    optimizer : str or callable, default "soap"
        ``"adam"``, or ``"soap"``, which is Adam in the eigenbasis of Shampoo's preconditioner (arXiv:2409.11321), with
        clipped gradients. Your own is a function from a list of parameters to any torch optimiser,
        L-BFGS included. It sees the loss in units of about λ_k − λ₁.
    learning_rate : float, default None
        None is 0.001 for Adam and min(0.008, 0.06/d) for SOAP. Your own optimiser keeps its own.
    schedule : bool, default True
        Start with ε₁ lower and ε₂ higher than set and reach both by half way; let the learning rate, your own
        optimiser's too, rise for 50 steps and then fall to zero.
    start : str, default "squares"
        ``"squares"`` starts the built-in network so that its first block can form each x_i²; ``"random"`` does not.
    evaluation_points : int, default None
        New points for the final eigenvalues and their bars. None is 2^15 up to two dimensions, and 2^18 above.
    network : callable, default None
        Your own, in place of the built-in one: a function from d to a new torch module, which maps points (n, d),
        scaled to [−1, 1], to values (n,) or (n, 1). It runs in eval mode. `load` needs it for the eigenfunctions.
    loss : callable, default None
        Your own, in place of the paper's: a function ``(energy, norm, overlaps, eps2)`` that returns a scalar tensor.
        It gets a(u,u), ‖u‖², the products ⟨u, ξ_i/‖ξ_i‖⟩ with the earlier networks, of shape (k − 1,), and ε₂. If
        `constraint_penalty` is None, the energy is that with the shifted potential.
    restarts : int, default 2
        The most times that each network is trained again, if Rayleigh–Ritz in a larger space finds a function with a
        lower quotient. That mends a skipped mode, and a note says so. With 0, or with a `pool`, the cost is exactly
        `steps`.

    Examples
    --------
    >>> import ritzlib as rl
    >>> mine = Penalized(network=lambda d: nn.Sequential(nn.Linear(d, 16), nn.Tanh(), nn.Linear(16, 1)), steps=400)
    >>> result = rl.solve(rl.Problem(rl.Box([0], [np.pi])), k=1, method=mine)
    >>> result.corrected_eigenvalues.round(1), result.converged
    (array([1.]), True)
    """

    boundary_penalty: float | None = None
    constraint_penalty: float | None = None
    width: int | None = None
    depth: int = 4
    steps: int | tuple[int, ...] | None = None
    points: int | None = None
    boundary_points: int | None = None
    core_points: int = 0
    pool: tuple[int, int] | None = None
    sampling: str | Sampling = "adaptive"
    sobol: bool = True
    optimizer: str | OptimizerFactory = "soap"
    learning_rate: float | None = None
    schedule: bool = True
    start: str = "squares"
    evaluation_points: int | None = None
    network: NetworkFactory | None = None
    loss: Loss | None = None
    restarts: int = 2

    def __post_init__(self) -> None:
        if not (isinstance(self.boundary_penalty, float) and self.boundary_penalty == math.inf):
            checks.field(self, "boundary_penalty", checks.number, positive=True)
        for name in ("constraint_penalty", "learning_rate"):
            checks.field(self, name, checks.number, positive=True)
        for name, most in (("width", 2048), ("points", 10**7), ("boundary_points", 10**7), ("depth", 64)):
            checks.field(self, name, checks.integer, most=most)
        checks.field(self, "evaluation_points", checks.integer, least=1024)
        checks.field(self, "restarts", checks.integer, least=0)
        checks.field(self, "core_points", checks.integer, least=0, most=10**7)
        checks.field(self, "steps", checks.integers if isinstance(self.steps, Sequence) else checks.integer)
        checks.field(self, "pool", checks.integers, length=2, most=10**7)
        checks.choice("start", self.start, ("squares", "random"))
        checks.choice("sobol", self.sobol, (True, False))
        checks.choice("schedule", self.schedule, (True, False))
        if not callable(self.sampling):
            checks.choice(
                "sampling, unless it is a function of (n, generator),", self.sampling, ("adaptive", "uniform")
            )
        if not callable(self.optimizer):
            checks.choice("optimizer, unless it is a function of the parameters,", self.optimizer, OPTIMIZERS)
        if isinstance(self.network, nn.Module) or not (self.network is None or callable(self.network)):
            raise TypeError("network must be a function that builds a module, such as lambda dim: nn.Sequential(...)")
        if not (self.loss is None or callable(self.loss)):
            raise TypeError(f"loss must be a function of (energy, norm, overlaps, eps2), got {self.loss!r}")
        if self.core_points and (self.sampling != "uniform" or self.pool):
            raise ValueError("core_points needs sampling='uniform' and no pool")

    @classmethod
    def paper(cls, *penalties: Any, **settings: Any) -> "Penalized":
        """The paper's recipe: Adam at 0.001 throughout, independent uniform points, a random start, no restarts.

        Parameters
        ----------
        *penalties, **settings
            As for `Penalized`. They take precedence over the recipe.

        Examples
        --------
        >>> Penalized.paper(250, 200, width=100).optimizer
        'adam'
        """
        recipe: dict[str, Any] = dict(optimizer="adam", learning_rate=1e-3, schedule=False, start="random")
        recipe |= dict(sampling="uniform", sobol=False, restarts=0)
        return cls(*penalties, **recipe | settings)

    @property
    def has_own_parts(self) -> bool:
        """Whether the network, the optimiser, the sampling or the loss is the user's."""
        return any(map(callable, (self.network, self.optimizer, self.sampling, self.loss)))

    def sized_for(self, dim: int) -> "Penalized":
        """These settings, with every size that is None filled in for a problem in `dim` dimensions.

        >>> Penalized().sized_for(10).steps
        4000
        """
        steps, count = (1200, 256) if dim <= 2 else (2000, 1024) if dim <= 5 else (4000, 2048)
        if self.optimizer == "adam" and not self.schedule and dim <= 5:  # the paper's recipe is slower, and noisier
            steps, count = 5000, 2048
        if self.boundary_penalty == math.inf:  # its integrals are far less noisy
            count = min(count, 1024)
        sizes: dict[str, Any] = {
            "width": max(32, 2 * dim + 8),
            "steps": steps,
            "points": count,
            "boundary_points": max(64, (self.points or count) // 4),
            "learning_rate": 1e-3 if self.optimizer == "adam" else min(8e-3, 0.06 / dim),
            "evaluation_points": 2**15 if dim <= 2 else 2**18,
        }
        return replace(self, **{name: size for name, size in sizes.items() if getattr(self, name) is None})

    def solve(self, problem: Problem, k: int, control: Control, start: Result | None = None) -> Result:
        """Train, and estimate the errors. Call `ritzlib.solve`, which makes the `control` and keeps a record."""
        self._check(problem, k, start)
        identity = RunIdentity(problem, k, self.sized_for(problem.domain.dim), control)
        saved = control.read(identity)
        takes_factor = self._takes_factor(problem, saved)
        settings = self._settings(problem.domain.dim, k, takes_factor)
        device = control.generator.device
        _check_own_parts(settings, problem.domain, device)

        is_small = settings.points * settings.width <= ONE_THREAD_UP_TO
        with threads(1 if is_small else torch.get_num_threads()), control.interruptible():
            control.progress.begin("choosing the penalties")
            training = Training(problem, settings, control, identity)
            training.run(saved)
            control.progress.begin("estimating the errors")
            result = estimate_eigenvalues(training)

        if takes_factor:
            result.notes.append(FACTOR_NOTE)
        if any(training.restarts):
            again = ", ".join(str(j + 1) for j in np.flatnonzero(training.restarts))
            result.notes.append(f"network {again} was trained again, from a lower function that it had missed")
        if callable(self.sampling) and not follows_seed(self.sampling, problem.domain, settings.points, device):
            result.notes.append("sampling does not draw with the generator it is given, so no seed repeats this run")
        return result

    def confirms(self, problem: Problem, result: Result) -> bool:
        """Whether the weights of `result` give its eigenvalues for `problem` on new points, within the noise."""
        assert isinstance(result.modes, NetworkPerMode)
        if "network" not in result.details:  # training diverged
            return not result.converged
        eps1, networks = result.record["boundary_penalty"], list(result.modes.networks)
        sampler = sampler_following(problem, eps1, networks, torch.Generator().manual_seed(2**62))
        found = measure(problem, networks, eps1, min(2**16, result.record["evaluation_points"]), sampler)
        quotients, noise = found.quotients[result.details["network"]], found.noise[result.details["network"]]
        slack = 6 * np.hypot(noise, result.details["sampling_error"]) + 1e-5 * abs(quotients)
        return bool((abs(quotients - result.eigenvalues) <= slack).all())

    def _takes_factor(self, problem: Problem, saved: dict[str, Any]) -> bool:
        """Whether `boundary_penalty=None` stands for ∞. A checkpoint goes on as it began."""
        if self.boundary_penalty is not None:
            return False
        if saved:
            return saved.get("eps1") == math.inf
        if self.sampling == "uniform":  # the paper's points, which in high dimension fail with the factor too
            return False
        return problem.domain.has_cutoff and problem.dirichlet.sum() > MOST_PENALISED_WALLS

    def _settings(self, dim: int, k: int, takes_factor: bool) -> Settings:
        method = replace(self, boundary_penalty=math.inf) if takes_factor else self
        sized = dict(vars(method.sized_for(dim)))
        sized["steps"] = sized["steps"][:k] if isinstance(self.steps, tuple) else (sized["steps"],) * k
        return Settings(**sized, has_own_parts=self.has_own_parts)

    def _check(self, problem: Problem, k: int, start: Result | None) -> None:
        if start is not None:
            raise ValueError("start is for Subspace; Penalized resumes from a checkpoint")
        checks.integer("k, for Penalized,", k, 1, MAX_K)
        if problem.periodic.any() or not problem.domain.bounded:
            raise ValueError(
                "Penalized needs walls: it takes neither a 'periodic' boundary nor Space, Particles or an infinite "
                "Box; use Subspace"
            )
        if not problem.domain.has_wall_chart:
            raise ValueError("Penalized integrates over the walls, which it cannot do on a Region; use Subspace")
        if self.boundary_penalty == math.inf and not problem.domain.has_cutoff:
            raise ValueError("boundary_penalty=inf needs a Box or a Ball; a Polygon has no factor that vanishes on it")
        _check_weight(problem)
        if self.core_points and not problem.domain.has_core:
            raise ValueError("core_points needs a Ball without a hole")
        if isinstance(self.steps, tuple) and len(self.steps) < k:
            raise ValueError(f"steps gives {len(self.steps)} counts for k = {k} networks")


def _check_own_parts(settings: Settings, domain: Domain, device: torch.device) -> None:
    """Try out each of the user's parts, so that a bad one is refused before training."""
    if settings.loss is not None:
        check_loss(settings.loss, settings.k, device)
    if callable(settings.sampling):
        check_sampling(settings.sampling, domain, settings.points, device)
    if settings.network is not None:
        check_network(settings.network, domain)
    if callable(settings.optimizer):
        net = build_network(settings.network, domain, 0) if settings.network else ResidualNet(domain.dim, 1, 1)
        check_optimizer(settings.optimizer, trainable(net))


def _check_weight(problem: Problem) -> None:
    """The loss needs ρ itself, where `Langevin` may only have its logarithm."""
    x, _ = Sampler(problem.domain, torch.Generator().manual_seed(0)).interior(4096)
    density = problem.density.unchecked(x)
    if not density.log().isfinite().all():
        raise ValueError(
            "Penalized needs the weight exp(−energy/kT) as a float, and it underflows or overflows on this domain; "
            "use Subspace, which keeps its logarithm"
        )
