"""Ritz values and their error bars, from points that training never used."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.forms import spectrum_scale
from ritzlib.numerics.tensors import like
from ritzlib.subspace.estimate import Estimate
from ritzlib.subspace.sampled.basis import Split, candidates, mean_matrices, wide_basis
from ritzlib.subspace.sampled.cloud import BATCHES, Cloud, log_weights_of
from ritzlib.subspace.sampled.operator import Applied, Batch
from ritzlib.subspace.sampled.ritz import schur_pairs

GROUPS = 8  # of independent walkers, in each of the cloud's batches
FLOAT32 = 3e-7  # of the spacing of the levels: what the network's rounding may do
NOVEL = 1e-3  # the least share of a function outside the trained span; the energy of a smaller one is mostly noise
NEGLIGIBLE = 0.15  # of the other errors: more points are not worth their time


class Sums(NamedTuple):
    """For each group of walkers, matrices (groups, m, m): K and M; inside, (HU, HU) and (U, HU); on walls, (HU, HU).

    The rows of U and HU carry the roots of the points' weights, and on a wall HU is the flux n·A∇u + αu.
    """

    K: Tensor
    M: Tensor
    squares: Tensor
    mixed: Tensor
    fluxes: Tensor

    @classmethod
    def of(cls, applied: Applied) -> "Sums":
        (U, wall), (HU, flux) = (
            [rows.unflatten(0, (GROUPS, len(rows) // GROUPS)) for rows in part.tensor_split([applied.inside])]
            for part in (applied.U, applied.HU)
        )
        mixed = U.mT @ HU
        return cls(*(GROUPS * part for part in (mixed + wall.mT @ flux, U.mT @ U, HU.mT @ HU, mixed, flux.mT @ flux)))

    def mean(self) -> "Sums":
        return Sums(*(part.mean(0) for part in self))


class Beyond(NamedTuple):
    """What lies outside the trained space, as a Rayleigh–Ritz solve with the wide basis added shows it.

    `gains` (m,) is how far each trained value falls in that solve, and `levels` are all its values. `spacing` is the
    widest gap among the low ones. `roughness` (m,) is the extra kinetic energy of each function's residual.
    """

    gains: np.ndarray
    levels: np.ndarray
    spacing: float
    roughness: np.ndarray

    @classmethod
    def of(cls, cloud: Cloud, batches: Iterator[Batch], k: int, rounds: int) -> "Beyond":
        gains, levels = _gains(cloud, batches, k, rounds)
        low = levels[: max(len(gains) + 1, cloud.operator.domain.dim + 2)]
        return cls(gains, levels, np.diff(low).max(), _roughness(cloud))


@torch.no_grad()
def assess(cloud: Cloud, k: int, points: int, tol: float, final: bool, brief: bool = False) -> Estimate:
    """Rayleigh–Ritz on up to about `points` new points, with the parts of each error bar. Sets the network's `mixing`.

    It stops drawing once the noise is negligible. Unless this look is the `final` one, it also stops as soon as all
    the points could not bring the error below `tol`. A `brief` one stops as soon as the error is below `tol`.
    """
    operator, net, walkers = cloud.operator, cloud.net, cloud.walkers
    shift = operator.zero / operator.unit
    _follow_the_modes(cloud, k)
    walkers.x = walkers.x[walkers.mixture.homes(walkers.x).argsort(stable=True)]  # see `_sampling_error`
    batches = cloud.batches()
    most_rounds = max(1, points // len(walkers.x))
    beyond = Beyond.of(cloud, batches, k, rounds=int(np.clip(most_rounds // 16, 2, 8)))

    for rounds, sums in running_means(cloud, most_rounds):
        total = sums.mean()
        values, C = schur_pairs(total.K, total.M)
        theta = values.cpu().numpy()
        inside, on_walls = _squared_residuals(total, C)
        approximation = _approximation_error(theta, inside, operator.wall_weight**2 * on_walls, beyond)
        sampling = _sampling_error(sums, values, C)

        allowed = tol * spectrum_scale(theta[:k] + shift)
        enough = sampling[:k].max() < NEGLIGIBLE * max(approximation[:k].max(), allowed)
        enough |= brief and (approximation + sampling)[:k].max() + FLOAT32 * beyond.spacing < allowed
        with_all_points = approximation + sampling * (rounds / most_rounds) ** 0.5
        if enough or (not final and with_all_points[:k].max() > allowed):
            break

    net.mixing.zero_()[:, : len(theta)] = C
    parts = {
        "approximation": approximation,
        "integration": sampling,
        "window": _window_error(cloud, next(batches), C),
        "arithmetic": np.full(len(theta), FLOAT32 * beyond.spacing),
    }
    return Estimate(net, theta + shift, parts, np.sqrt(inside), rounds * len(walkers.x))


def _squared_residuals(sums: Sums, C: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """For each Ritz function u = UC: ‖Hu‖² less its part within the span, and the square of its flux on the walls."""
    squares, fluxes = ((C * (part @ C)).sum(0) for part in (sums.squares, sums.fluxes))
    within_the_span = (C.T @ sums.mixed @ C).square().sum(0)
    return (squares - within_the_span).clamp(min=0).cpu().numpy(), fluxes.cpu().numpy()


def _approximation_error(theta: np.ndarray, inside: np.ndarray, on_walls: np.ndarray, beyond: Beyond) -> np.ndarray:
    """How far each Ritz value θ (m,) is too high, from its squared residuals (m,) `inside` and `on_walls`.

    That is ‖residual‖²/E, where E is a mean of the excitation energies in the residual. E is at least the gap to the
    lowest level outside the trained space, and at most about the residual's roughness; we take their geometric mean.
    A flux on a wall acts on a layer of depth 1/√gap, so it costs its square over √gap. Twice the wide basis's gain
    counts too: it shows a skipped mode, or mixing with a close one, which a residual hardly does.
    """
    count = len(theta)
    first_outside = beyond.levels[min(count, len(beyond.levels) - 1)]
    # Training removes the residual's part along close modes, or the gains show it. What is left lies further up.
    gaps = np.maximum(first_outside - theta, beyond.spacing / 2)
    highest = np.maximum(gaps, np.resize(beyond.roughness, count))
    error = inside / np.sqrt(gaps * highest) + on_walls / np.sqrt(gaps) + 2 * np.resize(beyond.gains, count)
    # A spare may belong among the wanted modes. Only a residual below the gap says by how much it would fall.
    reordered = np.sort(theta - np.where(inside < gaps**2, inside / highest, 0))
    return np.maximum(error, theta - reordered)


def _follow_the_modes(cloud: Cloud, k: int) -> None:
    """Let the walkers settle on the present Ritz functions."""
    operator, walkers = cloud.operator, cloud.walkers
    for _ in range(2):
        batch = operator.batch(walkers.x, log_weights_of(cloud.log_density(walkers.x)))
        applied = operator.apply(cloud.net, batch)
        _, C = schur_pairs(*applied.matrices(), at_least=k)
        cloud.follow(C, k, applied, batch)
        cloud.settle(5)


def running_means(cloud: Cloud, most: int) -> Iterator[tuple[int, Sums]]:
    """The number of rounds so far and each group's means, at ever longer intervals. Memory does not grow."""
    batches, means, due = cloud.batches(), None, max(min(most, 8), most // 8)
    for rounds in range(1, most + 1):
        parts = [Sums.of(cloud.operator.apply(cloud.net, next(batches))) for _ in range(BATCHES)]
        new = Sums(*map(torch.cat, zip(*parts)))
        means = Sums(*(old.lerp(some, 1 / rounds) for old, some in zip(means or new, new)))
        if rounds == due:
            yield rounds, means
            due = min(most, due * 3 // 2)


def _sampling_error(sums: Sums, values: Tensor, C: Tensor) -> np.ndarray:
    """Three standard errors, from the scatter between the groups, and the pull of the most extreme group.

    The groups are independent however slowly each walker moves. They began sorted by well, so if walkers do not
    cross, the wells' differences are in the scatter. The extreme group stands for a heavy tail that the sample has
    hardly met. Noise e between two values a gap apart shifts each by min(e, e²/gap); we add such shifts in squares.
    """
    K, M = C.T @ sums.K @ C, C.T @ sums.M @ C
    deviations = K - M @ K.mean(0)  # zero for an eigenspace
    deviations = deviations.tril() + deviations.tril(-1).mT
    noise = 3 * deviations.std(0) / len(K) ** 0.5 + deviations.abs().amax(0) / len(K)
    errors, gaps = torch.zeros_like(values), (values - values[:, None]).abs()
    for _ in range(2):  # the second time, a gap that the noise itself may have opened does not count
        coupling = noise / (gaps - errors[:, None]).clamp(min=1e-300)
        errors = (noise * coupling.clamp(max=1)).norm(dim=1)
    return errors.cpu().numpy()


def _gains(cloud: Cloud, batches: Iterator[Batch], k: int, rounds: int) -> tuple[np.ndarray, np.ndarray]:
    """How far each Ritz value falls when the wide basis is added, and all the values of that larger solve."""
    operator, net, count = cloud.operator, cloud.net, len(cloud.net.mixing)
    products = candidates(operator, net, k)

    def both(batch: Batch) -> Applied:
        own, added = operator.apply(net, batch), wide_basis(operator, net, products, batch, whole=False)
        return Applied(torch.cat([own.U, added.U], 1), torch.cat([own.HU, added.HU], 1), batch.inside)

    first, second = (mean_matrices(both(next(batches)) for _ in range(rounds * BATCHES // 2)) for _ in range(2))
    split = Split.of(*first, torch.eye(len(first[0]), count).to(first[0]), cut=NOVEL)
    larger = split.checked_on(*second).joint_values()
    return (split.values - larger[: len(split.values)]).clamp(min=0).cpu().numpy(), larger.cpu().numpy()


def _roughness(cloud: Cloud) -> np.ndarray:
    """How much more kinetic energy each Ritz function's residual has than the function, by random differences."""
    operator, x = cloud.operator, cloud.walkers.x
    step = 0.05  # in widths of the well, along its stiffest axis
    noise = torch.randn(x.shape, generator=operator.generator, device=x.device).to(x)
    moved = x + step * noise @ like(np.linalg.cholesky(operator.A).T, x)
    inside = operator.log_measure(moved).isfinite()
    x, moved, log_weights = x[inside], moved[inside], log_weights_of(cloud.log_density(x[inside]))
    applied = [operator.apply(cloud.net, operator.interior(points, log_weights)) for points in (x, moved)]
    values, C = schur_pairs(*applied[0].matrices())
    here, there = (torch.stack([some.HU @ C - some.U @ C * values, some.U @ C]) for some in applied)
    of_residual, of_function = (there - here).square().sum(1) / (step**2 * here.square().sum(1))
    return (of_residual - of_function).fmax(like(0, x)).cpu().numpy()  # an exact function has 0/0


def _window_error(cloud: Cloud, batch: Batch, C: Tensor) -> np.ndarray:
    """Three times what was added to each Ritz value by holding up a potential that falls away."""
    operator, x = cloud.operator, batch.x[: batch.inside]
    added = (operator.potential(x) - operator.problem.potential(x)) / operator.problem.density(x) / operator.unit
    squares = (operator.apply(cloud.net, batch).U[: batch.inside] @ C).square()
    return (3 * added @ squares / squares.sum(0)).cpu().numpy()
