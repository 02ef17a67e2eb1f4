"""What either way of integrating hands back, and the error estimate for sampled points."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from .ansatz import DeepModes
from .domains import like
from .forms import rayleigh_ritz, spectrum_scale
from .hamiltonian import CHUNK, Operator
from .jets import Products
from .networks import WindowModes, signs


@dataclass
class Estimate:
    """Ritz values of a `Standard` problem, the spare ones included. `leaks` is `Standard.leaks` summed over a rule."""

    modes: WindowModes
    values: np.ndarray
    approximation: np.ndarray
    integration: np.ndarray
    residuals: np.ndarray
    leaks: np.ndarray
    history: dict[str, np.ndarray] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    grow: np.ndarray | None = None  # the sides to move outward before trying again

    @property
    def errors(self) -> np.ndarray:
        return np.nan_to_num(self.approximation + self.integration + self.leaks.sum(0), nan=np.inf, posinf=np.inf)

    def scale(self, k: int) -> float:
        gaps = self.values - self.values[0]
        distinct = gaps[gaps > np.maximum(self.errors + self.errors[0], 1e-9 * gaps[-1])]
        return spectrum_scale(self.values[:k], distinct[0] if len(distinct) else gaps[min(1, len(gaps) - 1)]) or 1.0

    def meets(self, k: int, tol: float) -> bool:
        return bool(self.errors[:k].max() <= tol * self.scale(k))

    def cramped(self, k: int, tol: float) -> np.ndarray:
        """The window's sides that cost more than `tol`."""
        return self.leaks[:-1, :k].max(1) > tol * self.scale(k)


@torch.no_grad()
def assess(
    operator: Operator, net: DeepModes, candidates: Products, k: int, points: int, tol: float, weak: bool
) -> Estimate:
    """Rayleigh–Ritz on new points, in independent blocks whose scatter gives the sampling error.

    A Ritz value lies above its eigenvalue by at most ‖residual‖²/gap, where the gap reaches to the lowest eigenvalue
    outside the trained space. A solve in a larger space, with the `candidates` added, estimates that eigenvalue. What
    that solve gains counts too: it shows a skipped mode, and mixing with a close one, which a residual hardly does.
    """
    problem, count, size = operator.problem, net.factors.shape[1], min(512, points // (8 * CHUNK))
    batches = operator.batches(net, size)

    def block(products: Products | None = None) -> list[Tensor]:
        """K, M, the products of HU and of the walls' fluxes, all from one independent draw."""
        sums = []
        for _ in range(CHUNK):
            batch = next(batches)
            jets = operator.jets(net, batch, products)
            applied = operator.apply(batch, jets)
            K, M = applied.matrices()
            image = applied.HU - shift * applied.U
            stiffness = (operator.weak_stiffness(batch, jets) if weak else K) - shift * M
            sums.append([stiffness, M, image.T @ image, image.T @ applied.U, applied.flux.T @ applied.flux])
        return [torch.stack(terms).mean(0) for terms in zip(*sums)]

    shift = 0.0
    K, M, *_ = block()
    if not (K.isfinite().all() and M.isfinite().all()) or rayleigh_ritz(K, M, 1e-13)[1].shape[1] < k:
        unknown, leaks = np.full(count, np.nan), np.zeros((len(problem.domain.sides) + 1, count))
        return Estimate(net, unknown, unknown, unknown, unknown, leaks, doubts=["training broke down"])
    values, C = rayleigh_ritz(K, M, 1e-13)
    shift, net.mixing[:, 0] = float(values[0]), C[:, 0]
    wide = [block(candidates) for _ in range(int(np.clip(points // 2**15, 2, 8)))]
    blocks = [[part[:count, :count] for part in parts] for parts in wide]
    larger, own = (
        rayleigh_ritz(*(sum(parts[i] for parts in group) for i in (0, 1)), cut=1e-7)[0].cpu().numpy()
        for group in (wide, blocks)
    )

    roughness = (
        operator.roughness(net, *rayleigh_ritz(*(sum(b[i] for b in blocks) for i in (0, 1)), 1e-13)[::-1], shift)
        .cpu()
        .numpy()
    )
    while True:
        blocks += [block() for _ in range(max(6, len(blocks) // 2))]
        Ks, Ms, squares, mixed, fluxes = (torch.stack(parts) for parts in zip(*blocks))
        values, C = rayleigh_ritz(Ks.mean(0), Ms.mean(0), 1e-13)
        deviations = C.T @ (Ks + Ks.mT) @ C / 2 - C.T @ Ms @ C * (values + values[:, None]) / 2
        noise = (deviations.std(0) / len(blocks) ** 0.5).cpu().numpy()
        squares, mixed, fluxes = ((C * (part.mean(0) @ C)).sum(0).cpu().numpy() for part in (squares, mixed, fluxes))
        lam = values.cpu().numpy()
        squares = (squares - 2 * lam * mixed + lam**2).clip(0)
        # Noise between two close values pushes them apart, by as much as itself at most.
        coupling = np.minimum(1, 3 * noise / (abs(lam - lam[:, None]) + 1e-300))
        sampling = 3 * np.sqrt(((noise * coupling) ** 2).sum(1))
        spacing = np.diff(larger[: max(len(lam) + 1, problem.domain.dim + 2)]).max()
        gap = np.maximum(larger[min(len(lam), len(larger) - 1)] - lam, spacing / 2)
        approximation = squares / np.sqrt(gap * np.maximum(gap, np.resize(roughness, len(gap)))) + 2 * fluxes / np.sqrt(
            gap * problem.matrix.diagonal().min()
        )
        if len(blocks) * CHUNK * size >= points or sampling[:k].max() < 0.15 * max(
            approximation[:k].max(), tol * spectrum_scale(lam[:k] + shift, spacing)
        ):
            break
    shared = min(len(lam), len(own), len(larger))
    approximation[:shared] += 2 * (own[:shared] - larger[:shared]).clip(0) + 1e-6 * spacing  # the network is float32

    net.mixing.zero_()[:, : C.shape[1]] = C
    y, weights = operator.sampler.interior(min(points, 2**15))
    u = torch.cat([net.in_window(part) for part in y.split(4096)])[:, : len(lam)]
    net.mixing[:, : len(lam)] *= signs(y, weights, u)
    leaks = problem.leaks(y, weights[:, None] * u**2).cpu().numpy()
    estimate = Estimate(net, lam + shift, approximation, sampling, np.sqrt(squares), leaks)
    wells = problem.window.wells
    if len(wells):
        wells = wells[wells[:, -1] / problem.unit <= lam[k - 1] - lam[0] + 0.1 * spacing]
        presence = net.in_window(like(problem.window.to_y(wells[:, :-1]), y).clamp(-0.9, 0.9)).square().sum(1)
        apart = len(wells) and (np.ptp(wells[:, :-1], axis=0) > 3 * problem.window.spread).any()
        if apart and presence.min() < 1e-4 * presence.max():
            where = problem.window.center + wells[int(presence.argmin()), :-1] @ problem.window.frame
            estimate.doubts.append(f"no mode was found in the potential's well near x = {np.round(where, 3).tolist()}")
    return estimate
