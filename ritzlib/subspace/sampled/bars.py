"""Ritz values and their error bars, from points that training never used.

A bar has four parts: what a better network would gain, the sampling noise, float32's rounding, and the effect of
changing w: where it decreases far from the well, we replace it by its maximum along the ray from the well.
These are estimates and not bounds; notebook 8 measures how often they hold.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.forms import spectrum_scale
from ritzlib.numerics.tensors import like
from ritzlib.subspace.estimate import TRUNCATION, Estimate
from ritzlib.subspace.sampled.basis import Partition, candidate_products, mean_matrices, projected_basis, survivors
from ritzlib.subspace.sampled.cloud import BATCHES, Cloud, log_weights_of
from ritzlib.subspace.sampled.operator import Applied, Batch
from ritzlib.subspace.sampled.ritz import schur_pairs

GROUPS = 8  # of independent walkers, in each of the cloud's batches; their scatter gives the standard error
FLOAT32 = 3e-7  # of the spacing of the levels: what the network's rounding may do
INDEPENDENT = 1e-3  # an added function needs this share of its squared norm outside the trained span, or it is noise
NEGLIGIBLE = 0.15  # of the other errors: below this, less noise is not worth its time
DIFFERENCE = 0.05  # the step of a finite difference, in widths of the well along its stiffest axis
STEEP = 1 / DIFFERENCE**2  # quanta; where V is higher, a residual varies too fast for that difference


class GroupMatrices(NamedTuple):
    """Each group of walkers' own estimate of five matrices, as (groups, m, m)."""

    K: Tensor  # `interior` plus the walls' term
    M: Tensor
    squares: Tensor  # (Hu_i, Hu_j)
    interior: Tensor  # (u_i, Hu_j)
    fluxes: Tensor  # the products of n·A∇u + αu, on the walls

    @classmethod
    def of(cls, applied: Applied, potential: Tensor) -> "GroupMatrices":
        """Where the `potential` V is `STEEP`, a residual r costs about r²/V, so its square counts that much less.

        Near a pole like 1/x², ‖r‖² itself is infinite for a function that is as close to the mode as one likes.
        """

        def grouped(rows: Tensor) -> Tensor:
            return rows.unflatten(0, (GROUPS, len(rows) // GROUPS))

        U, on_walls = map(grouped, applied.U.tensor_split([applied.inside]))
        HU, flux = map(grouped, applied.HU.tensor_split([applied.inside]))
        interior = U.mT @ HU
        discounts = STEEP / grouped(potential[: applied.inside, None]).clamp(min=STEEP)
        sums = interior + on_walls.mT @ flux, U.mT @ U, HU.mT @ (discounts * HU), interior, flux.mT @ flux
        return cls(*(GROUPS * matrix for matrix in sums))

    def mean(self) -> "GroupMatrices":
        return GroupMatrices(*(matrix.mean(0) for matrix in self))


class EnrichedSolve(NamedTuple):
    """Rayleigh–Ritz on the trained functions and the wide basis together, which shows what the network lacks."""

    values: np.ndarray  # all its Ritz values
    gains: np.ndarray  # (m,), how far each trained value has fallen
    spacing: float  # the widest gap among the low values


@torch.no_grad()
def estimate_error(cloud: Cloud, k: int, points: int, tol: float, final: bool, stop_at_tol: bool = False) -> Estimate:
    """The Ritz values and their error bars, on up to about `points` new points. Sets the network's `mixing`.

    A *round* draws one point from each walker. Drawing stops once the noise is negligible. Unless the estimate is
    `final`, it also stops once all the points could not bring the error below `tol`. With `stop_at_tol`, it stops as
    soon as the error is below `tol`.
    """
    operator, net, walkers = cloud.operator, cloud.net, cloud.walkers
    _equilibrate(cloud, k)
    walkers.x = walkers.x[
        walkers.mixture.component_of(walkers.x).argsort(stable=True)
    ]  # by well; see `_sampling_error`
    batches = cloud.batches()
    most_rounds = max(1, points // len(walkers.x))
    enriched = _enriched_solve(cloud, batches, k, rounds=int(np.clip(most_rounds // 16, 2, 8)))  # gains need one digit
    residual_energies = _residual_energies(cloud)
    rounding = FLOAT32 * enriched.spacing

    for rounds, groups in running_means(cloud, most_rounds):
        mean = groups.mean()
        values, C = schur_pairs(mean.K, mean.M)
        theta = values.cpu().numpy()
        squares, fluxes = _squared_residuals(mean, C)
        wall_squares = operator.wall_weight**2 * fluxes
        approximation = _approximation_error(theta, squares, wall_squares, enriched, residual_energies)
        sampling = _sampling_error(groups, values, C)

        allowed = tol * spectrum_scale(theta[:k] + operator.shift)
        is_precise = sampling[:k].max() < NEGLIGIBLE * max(approximation[:k].max(), allowed)
        meets_tol = (approximation + sampling)[:k].max() + rounding < allowed
        is_hopeless = (approximation + sampling * (rounds / most_rounds) ** 0.5)[:k].max() > allowed
        if is_precise or (stop_at_tol and meets_tol) or (is_hopeless and not final):
            break

    net.mixing.zero_()[:, : len(theta)] = C
    parts = {
        "approximation": approximation,
        "integration": sampling,
        TRUNCATION: _error_from_changing_w(cloud, next(batches), C),
        "arithmetic": np.full(len(theta), rounding),
    }
    return Estimate(net, theta + operator.shift, parts, np.sqrt(squares), rounds * len(walkers.x))


def _equilibrate(cloud: Cloud, k: int) -> None:
    """Bring the walkers to the density of the present Ritz functions. Twice, as the first rest on old points."""
    operator, walkers = cloud.operator, cloud.walkers
    for _ in range(2):
        batch = operator.batch(walkers.x, log_weights_of(cloud.log_density(walkers.x)))
        applied = operator.apply(cloud.net, batch)
        _, C = schur_pairs(*applied.matrices(), at_least=k)
        cloud.follow(C, k, applied, batch)
        cloud.burn_in(5)


def running_means(cloud: Cloud, most_rounds: int) -> Iterator[tuple[int, GroupMatrices]]:
    """The number of rounds so far and each group's means over them, whenever that number has grown by half."""
    batches, means = cloud.batches(), None
    next_report = max(min(most_rounds, 8), most_rounds // 8)
    for rounds in range(1, most_rounds + 1):
        by_batch = [GroupMatrices.of(cloud.operator.apply(cloud.net, b), b.potential) for b in islice(batches, BATCHES)]
        latest = GroupMatrices(*map(torch.cat, zip(*by_batch)))
        means = GroupMatrices(*(old.lerp(new, 1 / rounds) for old, new in zip(means or latest, latest)))
        if rounds == next_report:
            yield rounds, means
            next_report = min(most_rounds, rounds * 3 // 2)


def _squared_residuals(mean: GroupMatrices, C: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """For each Ritz function u = UC: ‖Hu‖² less its part within the span, and the square of its flux on the walls."""
    squares, fluxes = ((C * (matrix @ C)).sum(0) for matrix in (mean.squares, mean.fluxes))
    within_the_span = (C.T @ mean.interior @ C).square().sum(0)
    return (squares - within_the_span).clamp(min=0).cpu().numpy(), fluxes.cpu().numpy()


def _approximation_error(
    theta: np.ndarray, squares: np.ndarray, wall_squares: np.ndarray, enriched: EnrichedSolve, energies: np.ndarray
) -> np.ndarray:
    """How far each Ritz value θ (m,) is too high, from its squared residuals (m,) inside and on the walls.

    By second-order perturbation theory that is ‖r‖²/E, where E is a mean of the excitation energies in the residual r.
    E is at least the gap to the lowest level outside the trained space, and at most about the residual's own energy
    (`energies`); we take their geometric mean. A flux on a wall acts on a layer of depth 1/√gap, so it costs its square
    over √gap. Twice the enriched solve's gain counts too: it shows a skipped mode, which a residual hardly does.
    """
    count = len(theta)  # near dependence can make this differ by a little from sample to sample, hence `resize`
    first_outside = enriched.values[min(count, len(enriched.values) - 1)]
    # Training removes the residual's part along close modes, or the gains show it. What is left lies further up.
    gaps = np.maximum(first_outside - theta, enriched.spacing / 2)
    highest = np.maximum(gaps, np.resize(energies, count))
    error = squares / np.sqrt(gaps * highest) + wall_squares / np.sqrt(gaps) + 2 * np.resize(enriched.gains, count)
    # With more training each value would fall by at least ‖r‖²/highest, if ‖r‖ < gap so that the theory holds. A spare
    # that would thus pass a wanted value takes its place, and the bar must reach down to it.
    lowered = np.sort(theta - np.where(squares < gaps**2, squares / highest, 0))
    return np.maximum(error, theta - lowered)


def _sampling_error(groups: GroupMatrices, values: Tensor, C: Tensor) -> np.ndarray:
    """The noise (m,) of the Ritz values: three standard errors, plus the largest share of one group in the mean.

    The groups are independent however slowly each walker moves. They began sorted by well, so if walkers do not
    cross, the wells' differences are in the scatter. The extreme group stands for a heavy tail that the sample has
    hardly met. Noise e between two values a gap apart shifts each by min(e, e²/gap); we add such shifts in squares.
    """
    K, M = C.T @ groups.K @ C, C.T @ groups.M @ C
    deviations = K - M @ K.mean(0)  # zero for an eigenspace
    deviations = deviations.tril() + deviations.tril(-1).mT  # the triangle that `schur_pairs` reads
    noise = 3 * deviations.std(0) / len(K) ** 0.5 + deviations.abs().amax(0) / len(K)
    gaps = (values - values[:, None]).abs()
    errors = torch.zeros_like(values)
    for _ in range(2):  # the second time, a gap that the noise itself may have opened does not count
        coupling = noise / (gaps - errors[:, None]).clamp(min=1e-300)
        errors = (noise * coupling.clamp(max=1)).norm(dim=1)
    return errors.cpu().numpy()


def _enriched_solve(cloud: Cloud, batches: Iterator[Batch], k: int, rounds: int) -> EnrichedSolve:
    """Solve on half of the `rounds`, and check the added functions' energies on the other half."""
    operator, net, count = cloud.operator, cloud.net, len(cloud.net.mixing)
    products = candidate_products(cloud, k)
    survives = survivors(cloud, products, complete=False)

    def enriched_basis(batch: Batch) -> Applied:
        trained = operator.apply(net, batch)
        added = projected_basis(cloud, products, batch, complete=False)
        U, HU = added.U[:, survives], added.HU[:, survives]
        return Applied(torch.cat([trained.U, U], 1), torch.cat([trained.HU, HU], 1), batch.inside)

    def matrices() -> tuple[Tensor, Tensor]:
        return mean_matrices(enriched_basis(next(batches)) for _ in range(rounds * BATCHES // 2))

    K, M = matrices()
    partition = Partition.of(K, M, torch.eye(len(K), count).to(K), cut=INDEPENDENT).checked_on(*matrices())
    trained_values, values = partition.values.cpu().numpy(), partition.all_values().cpu().numpy()
    gains = (trained_values - values[: len(trained_values)]).clip(min=0)
    low = values[: max(len(gains) + 1, operator.domain.dim + 2)]  # past the d first excited levels, which may be equal
    return EnrichedSolve(values, gains, np.diff(low).max())


def _residual_energies(cloud: Cloud) -> np.ndarray:
    """How much more kinetic energy (m,) each residual has than its Ritz function.

    The kinetic energy of f is ‖∇f‖²/‖f‖², and a difference in a random direction at each point estimates ‖∇f‖².
    """
    operator, x = cloud.operator, cloud.walkers.x
    noise = torch.randn(x.shape, generator=operator.generator, device=x.device).to(x)
    moved = x + DIFFERENCE * noise @ like(np.linalg.cholesky(operator.A).T, x)
    inside = operator.log_measure(moved).isfinite()
    x, moved = x[inside], moved[inside]
    log_weights = log_weights_of(cloud.log_density(x))
    here, there = (operator.apply(cloud.net, operator.interior(points, log_weights)) for points in (x, moved))
    values, C = schur_pairs(*here.matrices())

    def kinetic_energy(f: Tensor, f_moved: Tensor) -> Tensor:
        return (f_moved - f).square().sum(0) / (DIFFERENCE**2 * f.square().sum(0))

    of_residual = kinetic_energy(here.HU @ C - here.U @ C * values, there.HU @ C - there.U @ C * values)
    of_function = kinetic_energy(here.U @ C, there.U @ C)
    return (of_residual - of_function).fmax(like(0, x)).cpu().numpy()  # an exact function has 0/0


def _error_from_changing_w(cloud: Cloud, batch: Batch, C: Tensor) -> np.ndarray:
    """What `Operator.potential` adds to each Ritz value by raising w, to first order; times three, as a margin."""
    operator, x = cloud.operator, batch.x[: batch.inside]
    added = (operator.potential(x) - operator.problem.potential(x)) / operator.problem.density(x) / operator.unit
    squares = (operator.apply(cloud.net, batch).U[: batch.inside] @ C).square()
    return (3 * added @ squares / squares.sum(0)).cpu().numpy()
