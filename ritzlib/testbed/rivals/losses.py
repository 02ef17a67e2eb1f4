"""The four rivals' losses. ⟨u, v⟩ is a weighted mean over a batch, and H = (w − div A∇)/ρ.

Penalties and shifts have the unit of an energy, so each is a multiple of an energy that is measured during training.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from ritzlib import Problem
from ritzlib.numerics.forms import rayleigh_ritz
from ritzlib.numerics.tensors import like
from ritzlib.testbed.rivals.shared import Network, Points, Rival, applied, potential

Functions = Callable[[Tensor], Tensor]


def least_potential(problem: Problem, points: Points) -> float:
    """The least of w/ρ on some points. It estimates a shift s for which H − s is positive."""
    x = points.draw(4096)[0].double()
    return float((problem.potential(x) / problem.density(x)).min())


class SideBySide(nn.ModuleList):
    """Networks with one output each, as one function."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([net(x) for net in self], 1)


class DeepRitz(Rival):
    """The Rayleigh quotient R(u) + γ(⟨u, u⟩ − 1)², for one mode after another.

    W. E and B. Yu, "The Deep Ritz method", Commun. Math. Stat. 6 (2018), section 3.4. They find the ground state, with
    a penalty on the wall. We add deflation, μ Σ cos²(u, u_j) over the earlier modes; `weight` multiplies γ and μ.
    They have the unit R(u) − least w. For many modes raise `weight`, since μ must exceed λ_k − λ₁.
    """

    def train(self, problem: Problem, k: int, generator: torch.Generator) -> Functions:
        points, found = Points(problem, generator), SideBySide()
        least = least_potential(problem, points)
        for _ in range(k):
            net = Network(problem, self.width, 1, points)
            self.descend(net, points, partial(self._loss, problem, least, found, net), share=1 / k)
            found.append(net.requires_grad_(False))
        return found

    def _loss(
        self, problem: Problem, least: float, found: SideBySide, net: Network, x: Tensor, weights: Tensor
    ) -> Tensor:
        w = potential(problem, x)
        u = net(x.requires_grad_())[:, 0]
        (grad,) = torch.autograd.grad(u.sum(), x, create_graph=True)
        mass = weights @ u**2
        quotient = (
            weights @ ((grad @ like(problem.matrix, x) * grad).sum(1) + w * u**2) / mass / problem.density.constant
        )
        overlaps = torch.zeros(())
        if found:
            earlier = found(x.detach())
            overlaps = ((weights * u @ earlier) ** 2 / (weights @ earlier**2)).sum() / mass
        return quotient / (quotient.detach() - least).abs() + self.weight * (0.1 * (mass - 1) ** 2 + 3 * overlaps)


class Pinn(Rival):
    """The residuals ‖Hu_i − R(u_i)u_i‖², with terms for the norms, the overlaps, and R(u_i)/i, which picks low modes.

    I. Ben-Shaul, L. Bar, D. Fishelov and N. Sochen, "Deep learning solution of the eigenvalue problem for differential
    operators", Neural Computation 35 (2023). We leave out their term in the maximum norm, and square the overlaps.
    `weight` multiplies the residuals.
    """

    def train(self, problem: Problem, k: int, generator: torch.Generator) -> Functions:
        points = Points(problem, generator)
        net, least = Network(problem, self.width, k, points), least_potential(problem, points)

        def loss(x: Tensor, weights: Tensor) -> Tensor:
            u, Hu = applied(problem, net, x)
            M = u.T * weights @ u
            masses = M.diagonal()
            quotients = weights @ (u * Hu) / masses
            scale = (quotients.detach() - least).abs().max()
            residuals = weights @ (Hu - quotients * u) ** 2 / masses / scale**2
            ordering = quotients / scale / torch.arange(1, k + 1).to(x)
            overlaps = (M**2 / masses / masses[:, None]).tril(-1)
            return (0.1 * self.weight * residuals + 0.1 * (masses - 1) ** 2 + ordering).sum() + 2 * overlaps.sum()

        self.descend(net, points, loss)
        return net


class InversePower(Rival):
    """A step of inverse iteration, Lu_new ∝ u_old with L = H − shift, as the loss ‖Lu/‖Lu‖ − u_old‖².

    Q. Yang, Y. Deng, Y. Yang, Q. He and S. Zhang, "Neural networks based on power method and inverse power method for
    solving linear eigenvalue problems", Comput. Math. Appl. 147 (2023). They find one mode for each shift. We iterate
    a subspace: u_old is the outputs after Gram–Schmidt. The shift lies below w by `weight` times a tenth of R(u₁) − w.
    """

    def train(self, problem: Problem, k: int, generator: torch.Generator) -> Functions:
        points = Points(problem, generator)
        net, least = Network(problem, self.width, k, points), least_potential(problem, points)

        def loss(x: Tensor, weights: Tensor) -> Tensor:
            u, Hu = (weights.sqrt()[:, None] * part for part in applied(problem, net, x))
            Q, R = torch.linalg.qr(u.detach())
            old = Q * R.diagonal().sign()
            quotient = (old[:, 0] @ Hu[:, 0] / R[0, 0].abs()).detach()
            Lu = Hu - (least - 0.1 * self.weight * (quotient - least).abs()) * u
            return (Lu / Lu.norm(dim=0) - old).square().sum()

        self.descend(net, points, loss)
        return net


class NeuralSvd(Rival):
    """The low-rank loss −2 Σ ⟨u_i, Tu_i⟩ + Σ ⟨u_i, u_j⟩² for T = 1 − (H − least w)/c, with sequential nesting.

    J. J. Ryu, X. Xu, H. S. M. Erol, Y. Bu, L. Zheng and G. W. Wornell, "Operator SVD with neural networks via nested
    low-rank approximation", ICML 2024. As there, Tu needs no backward pass, and two halves of a batch give the square
    without bias. We use the shared network in place of one for each mode with Fourier features. They set c by hand,
    above the wanted levels. Ours is 1 + `weight` times the largest Ritz value on the recent batches.
    """

    def train(self, problem: Problem, k: int, generator: torch.Generator) -> Functions:
        points = Points(problem, generator)
        net, least = Network(problem, self.width, k, points), least_potential(problem, points)
        forms = torch.zeros(2, k, k, dtype=torch.float64, device=generator.device)  # K and M over the recent batches

        def loss(x: Tensor, weights: Tensor) -> Tensor:
            with torch.no_grad():
                u, Hu = applied(problem, net, x)
                forms.lerp_((u.T * weights @ torch.stack([Hu - least * u, u])).double(), 0.05)
                c = (1 + self.weight) * float(rayleigh_ritz(*forms)[0][-1])
                halves = list(zip(u.chunk(2), weights.chunk(2)))
                grams = [(2 * part.T * some @ part).triu() for part, some in halves]  # nesting: only i ≤ j act on u_j
                overlap_gradient = torch.cat([part @ gram for (part, _), gram in zip(halves, reversed(grams))])
                gradient = overlap_gradient - (u - (Hu - least * u) / c)
            return weights @ (gradient * net(x)).sum(1)

        self.descend(net, points, loss)
        return net
