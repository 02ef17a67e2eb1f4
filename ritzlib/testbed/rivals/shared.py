"""What the rivals have in common: a network that meets the walls, random points, and Adam within a budget."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from ritzlib import Method, Polygon, Problem
from ritzlib.numerics import checks
from ritzlib.numerics.tensors import like


def best_deviation(problem: Problem, generator: torch.Generator) -> float:
    """The σ for which exp(−‖x‖²/4σ²) has the least energy, tr A/4σ² + the mean of w(σz) over standard normal z."""
    z = torch.randn(1024, problem.domain.dim, generator=generator, device=generator.device).double()
    deviations = np.geomspace(1e-3, 1e3, 141)
    potentials = [float(problem.potential(deviation * z).mean()) for deviation in deviations]
    return float(deviations[np.nanargmin(problem.matrix.trace() / (4 * deviations**2) + potentials)])


class Points:
    """Uniform points in a bounded domain. On all of space, normal ones about the origin, a little wider than σ."""

    def __init__(self, problem: Problem, generator: torch.Generator) -> None:
        domain = problem.domain
        reflects = not (problem.dirichlet | problem.periodic).all()
        varies = problem.diffusion.function or problem.density.function
        if reflects or varies or isinstance(domain, Polygon) or (domain.sides and not domain.bounded):
            raise ValueError(
                "problem must have constant A and ρ, and be on all of space or on a bounded Box, Ball or Region "
                "with Dirichlet or periodic walls, for this rival"
            )
        self.domain, self.generator = domain, generator
        self.deviation = math.inf if domain.bounded else best_deviation(problem, generator)

    def draw(self, n: int) -> tuple[Tensor, Tensor]:
        """Points (n, d), and weights (n,) that integrate, up to a factor that is the same in every draw."""
        domain = self.domain
        if not domain.bounded:
            z = torch.randn(n, domain.dim, generator=self.generator, device=self.generator.device)
            widening = math.sqrt(1 + 4 / domain.dim)  # for excited modes; over half of the points stay effective
            return widening * self.deviation * z, ((z.square().sum(1) - domain.dim) / 2).exp() / n
        x = domain.chart(domain.to_uniform(self._uniform(n)))[0] if domain.has_wall_chart else self._by_rejection(n)
        return x, torch.full_like(x[:, 0], 1 / n)

    def _by_rejection(self, n: int) -> Tensor:
        domain, x = self.domain, self._uniform(0)
        while len(x) < n:
            tried = like(domain.center, x) + like(domain.half_widths, x) * (2 * self._uniform(16 * n) - 1)
            x = torch.cat([x, tried[(domain.wall_functions(tried) > 0).all(1)]])
        return x[:n]

    def _uniform(self, n: int) -> Tensor:
        return torch.rand(n, self.domain.chart_dim, generator=self.generator, device=self.generator.device)


class Network(nn.Module):
    """u = c · f, for three layers of sines f and a factor c: zero on Dirichlet walls, or exp(−‖x‖²/4σ²)."""

    def __init__(self, problem: Problem, width: int, outputs: int, points: Points) -> None:
        super().__init__()
        self.problem, self.deviation, dim = problem, points.deviation, problem.domain.dim
        self.hidden = nn.ModuleList(nn.Linear(size, width) for size in (2 * dim, width, width))
        self.last = nn.Linear(width, outputs)
        # Torch's own smaller weights and phases would start with nearly dependent outputs.
        for layer, deviation in zip(self.hidden, (2 * dim**-0.5, width**-0.5, width**-0.5)):
            nn.init.normal_(layer.get_parameter("weight"), std=deviation)
            nn.init.normal_(layer.get_parameter("bias"))
        self.to(points.generator.device)
        x, weights = points.draw(4096)
        self.register_buffer("sizes", x.new_ones(outputs))
        self.sizes = (weights @ self(x).detach().square()).sqrt()  # so that each output starts with about unit norm

    def forward(self, x: Tensor) -> Tensor:
        h = self.inputs(x)[0]
        for layer in self.hidden:
            h = layer(h).sin()
        return self.last(h) * self.factor(x)

    def inputs(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Two for each axis, as (n, 2d), with their first and second derivatives along it.

        They are the sine and cosine on a periodic axis. On another they are the scaled coordinate, and zero.
        """
        domain, periodic = self.problem.domain, like(np.tile(self.problem.periods, 2), x) > 0
        unit = like(np.tile(domain.half_widths if domain.bounded else [2 * self.deviation] * domain.dim, 2), x)
        y, first = (x - like(domain.center, x)).repeat(1, 2) / unit, like(np.repeat([1, 0], domain.dim), x)
        angles, omega = math.pi * (y + (1 - first) / 2), math.pi / unit
        values = torch.where(periodic, angles.sin(), first * y)
        return values, torch.where(periodic, omega * angles.cos(), first / unit), -(omega**2) * values * periodic

    def factor(self, x: Tensor) -> Tensor:
        """c (n, outputs)."""
        problem = self.problem
        if not problem.domain.bounded:
            return torch.exp(-x.square().sum(1, keepdim=True) / (4 * self.deviation**2)) / self.sizes
        walls = torch.where(like(problem.dirichlet, x) > 0, problem.domain.wall_functions(x), 1)
        return walls.prod(1, keepdim=True) / self.sizes


def applied(problem: Problem, net: Network, x: Tensor) -> tuple[Tensor, Tensor]:
    """Apply H to the network: u and Hu, each (n, outputs).

    Each layer passes on its gradient (d, n, width) and its Δ = div A∇.
    """
    A, identity = like(problem.matrix, x), like(np.tile(np.eye(x.shape[1]), 2), x)
    h, first_derivatives, second_derivatives = net.inputs(x)
    gradient = identity[:, None] * first_derivatives
    laplacian = second_derivatives * A.diagonal().repeat(2)
    for layer in net.hidden:
        weight = layer.get_parameter("weight")
        z, gradient, laplacian = layer(h), gradient @ weight.T, laplacian @ weight.T
        h, cosine = z.sin(), z.cos()
        squared_gradient = (torch.tensordot(A, gradient, 1) * gradient).sum(0)
        gradient, laplacian = cosine * gradient, cosine * laplacian - h * squared_gradient
    f, gradient, laplacian = net.last(h), gradient @ net.last.weight.T, laplacian @ net.last.weight.T

    grad_log_c, laplacian_over_c = _factor_derivatives(problem, net.deviation, x)
    laplacian = laplacian + 2 * ((grad_log_c @ A).T[..., None] * gradient).sum(0) + laplacian_over_c[:, None] * f
    c = net.factor(x)
    return c * f, c * (potential(problem, x)[:, None] * f - laplacian) / problem.density.constant


def _factor_derivatives(problem: Problem, deviation: float, x: Tensor) -> tuple[Tensor, Tensor]:
    """∇c/c (n, d) and Δc/c (n,)."""
    if problem.domain.bounded:
        gradient, laplacian = problem.domain.cutoff_derivatives(x.double(), problem.dirichlet, problem.matrix)
        gradient, laplacian = gradient.to(x), laplacian.to(x)
        # A float32 point can fall on a wall. There these overflow, and c = 0 leaves the point out.
        return torch.where(gradient.isfinite(), gradient, 0), torch.where(laplacian.isfinite(), laplacian, 0)
    A, gradient = like(problem.matrix, x), -x / (2 * deviation**2)
    return gradient, (gradient @ A * gradient).sum(1) - A.trace() / (2 * deviation**2)


def potential(problem: Problem, x: Tensor) -> Tensor:
    return problem.potential(x.double()).to(x)


@dataclass(frozen=True)
class Rival(Method):
    """The settings that all rivals share.

    Parameters
    ----------
    seconds : float, default 20
        The budget for all k modes.
    steps : int, default None
        A budget of steps in its place, with which one seed gives one answer.
    rate : float, default 3e-3
        Adam's first learning rate, which falls to zero along a cosine.
    weight : float, default 1
        A factor on the one setting that the rival's loss has, which its docstring names.
    width : int, default 48
    points : int, default 256
        New ones for each step.
    """

    seconds: float = 20.0
    steps: int | None = None
    rate: float = 3e-3
    weight: float = 1.0
    width: int = 48
    points: int = 256

    def __post_init__(self) -> None:
        for name in ("seconds", "rate", "weight"):
            checks.field(self, name, checks.number, positive=True)
        for name in ("steps", "width", "points"):
            checks.field(self, name, checks.integer, least=2)

    def descend(self, net: Network, points: Points, loss: Callable[[Tensor, Tensor], Tensor], share: float = 1) -> None:
        """Minimise loss(x, weights), within a `share` of the budget."""
        optimizer = torch.optim.Adam(net.parameters())
        for progress in self._progress(share):
            optimizer.param_groups[0]["lr"] = self.rate * (1 + math.cos(math.pi * progress)) / 2
            optimizer.zero_grad()
            loss(*points.draw(self.points)).backward()
            optimizer.step()

    def _progress(self, share: float) -> Iterator[float]:
        if self.steps is not None:
            yield from np.linspace(0, 1, math.ceil(share * self.steps), endpoint=False)
            return
        started = time.perf_counter()
        while (progress := (time.perf_counter() - started) / (share * self.seconds)) < 1:
            yield progress
