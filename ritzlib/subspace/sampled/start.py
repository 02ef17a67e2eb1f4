"""The network that training starts from: the lowest functions of the wide basis, or a wider copy of an earlier one."""

import numpy as np
import torch
from torch import Tensor

from ritzlib.numerics.forms import rayleigh_ritz
from ritzlib.subspace.sampled.basis import (
    DEPENDENT,
    Partition,
    candidate_products,
    mean_matrices,
    projected_basis,
    survivors,
)
from ritzlib.subspace.sampled.cloud import Cloud
from ritzlib.subspace.sampled.features import lowest_degrees
from ritzlib.subspace.sampled.ground import new_network
from ritzlib.subspace.sampled.network import WellNetwork
from ritzlib.subspace.sampled.operator import Operator

LEAST_WEIGHT = 1e-3  # a product or a well with less of the first functions' mass is not worth its time in each step
PRODUCTS_FOR_A_MODE = 2  # at most
LEAST_SPARES = 2
CLEAR_GAP = 0.3  # of the spread of the wanted values; a mode that is closer above them becomes a spare
NEWTON_STEPS, DAMPING = 6, 0.1  # see `Partition`


@torch.no_grad()
def network_for_modes(cloud: Cloud, k: int, spare: int | None, width: int, batches: int) -> Cloud:
    """From the `cloud` of the envelopes, one whose network holds the wide basis's k lowest functions and some spares.

    The hidden units' output weights are still zero. The network keeps only the wells and products that these need.
    """
    operator, old = cloud.operator, cloud.net
    products = candidate_products(cloud, k + (spare or 0))
    sampled = _spread_for_fermions(cloud)
    points = sampled.batches()
    K, M = mean_matrices(projected_basis(cloud, products, next(points)) for _ in range(batches))
    survives = survivors(sampled, products)
    features, invariants = old.wells[0].sizes[:2]
    first_product = features + invariants  # among one envelope's columns
    envelopes = old.config["envelopes"]
    by_well = torch.arange(len(M), device=M.device).split(
        [envelopes * (first_product + len(p.degrees)) for p in products]
    )
    columns = [some.view(envelopes, -1) for some in by_well]

    # The axes' features repeat what some products hold, so the products are chosen without them.
    without_features = torch.cat([some[:, features:].flatten() for some in columns])
    values, vectors = _ritz_pairs(K, M, without_features[survives[without_features]])
    spare = _number_of_spares(values.cpu().numpy(), k, operator) if spare is None else spare
    vectors = vectors[:, : k + spare]
    count = vectors.shape[1]
    masses = vectors.square().sum(1) * M.diagonal()
    weights = [masses[some].sum(0) for some in columns]  # for each well, by one envelope's columns
    kept_wells = [i for i in range(len(old.wells)) if weights[i].sum() > LEAST_WEIGHT]

    # An excitation that identical particles share is a sum of about one product for each of them.
    most = PRODUCTS_FOR_A_MODE * count * max(map(len, old.symmetry.groups), default=1)
    # With more permutations a step costs more and a run has fewer steps, so less may be left for training to learn.
    least_weight = LEAST_WEIGHT / len(old.symmetry) ** 2
    places, kept_columns = [], []
    for i in kept_wells:
        kept = _needed_products(weights[i][first_product:], most, least_weight)
        places.append(old.config["wells"][i] | {"quanta": products[i].degrees[kept].tolist()})
        kept_columns.append(columns[i][:, np.r_[:first_product, first_product + kept]])
    vectors = _refined(K, M, torch.cat([some[survives[some]] for some in kept_columns]), vectors, operator.least_gap)

    net = new_network(operator, **old.config | dict(wells=places, count=max(count, k), width=width))
    for well, i, own_columns in zip(net.wells, kept_wells, kept_columns):
        _set_weights(well, old.wells[i], vectors[own_columns])
    components = np.arange(len(cloud.walkers.mixture.means)).reshape(len(old.wells), -1)[kept_wells]
    return Cloud(operator, net, cloud.walkers.in_components(components.ravel().tolist()), cloud.power)


def _spread_for_fermions(cloud: Cloud) -> Cloud:
    """The cloud, tempered to reach as far as fermions do: q quanta multiply a Gaussian's variance by 1 + 2q/d."""
    operator, well = cloud.operator, cloud.net.wells[0]
    symmetry = operator.domain.symmetry.within_well(well.center, well.axes)
    on_axes = well.curvature, well.relative_variance, operator.metric(well).matrix.diagonal()
    quanta = lowest_degrees(1, *on_axes, symmetry).sum()
    spread = Cloud(operator, cloud.net, cloud.walkers, cloud.power / (1 + 2 * quanta / well.dim))
    spread.burn_in(int(2 * quanta))
    return spread


def _ritz_pairs(K: Tensor, M: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
    """The Ritz pairs in the span of some columns. The vectors have zeros in the others."""
    cut = 100 * DEPENDENT  # nothing damps the noise here, so the cutoff on M's eigenvalues is stricter
    values, C = rayleigh_ritz(K[columns][:, columns], M[columns][:, columns], cut)
    return values, C.new_zeros(len(M), len(values)).index_copy_(0, columns, C)


def _refined(K: Tensor, M: Tensor, columns: Tensor, vectors: Tensor, least_gap: float) -> Tensor:
    """The `vectors`, restricted to these columns, after Newton's steps. Those remove the noise of the symmetrised K."""
    K, M, C = K[columns][:, columns], M[columns][:, columns], vectors[columns]
    for _ in range(NEWTON_STEPS):
        C = Partition.of(K, M, C, DAMPING).improved(least_gap)
    return C.new_zeros(len(vectors), C.shape[1]).index_copy_(0, columns, C)


def _number_of_spares(values: np.ndarray, k: int, operator: Operator) -> int:
    """Enough to leave a clear gap above the k-th value, since modes mix most with close ones."""
    most = max(operator.domain.dim, k // 4, 4)  # a level often has d copies
    spread = max(np.ptp(values[:k]), operator.least_gap)
    is_close = values[k + LEAST_SPARES : k + most] - values[:k].max() <= CLEAR_GAP * spread
    return LEAST_SPARES + int(is_close.sum())


def _needed_products(weights: Tensor, most: int, least_weight: float) -> np.ndarray:
    """The indices of the products to keep: the constant, and the heaviest ones, up to the `most`."""
    heaviest = weights.argsort(descending=True)[:most]
    return np.union1d([0], heaviest[weights[heaviest] > least_weight].cpu().numpy())


def _set_weights(well: WellNetwork, envelopes: WellNetwork, coefficients: Tensor) -> None:
    """Give a well these `envelopes`, and factors with `coefficients` (envelopes, columns, m) in the wide basis."""
    inputs = sum(well.sizes[:2])  # the axes' features and the invariants; then come the hidden units, then the products
    well.exponents[:, :inputs] = envelopes.exponents[:, :inputs]
    well.offsets.copy_(envelopes.offsets)
    not_hidden = np.r_[:inputs, sum(well.sizes[:-1]) : sum(well.sizes)]
    factors = well.factors.unflatten(0, (len(coefficients), -1))
    factors[:, : coefficients.shape[2], not_hidden] = coefficients.mT.float()


@torch.no_grad()
def widened(cloud: Cloud, width: int, walkers: int) -> Cloud:
    """The same functions in a network with more hidden units, which nothing reads yet, and with more walkers."""
    old = cloud.net
    net = new_network(cloud.operator, **old.config | dict(width=width))
    for well, before in zip(net.wells, old.wells):
        known = before.width  # a layer's rows are the a and then the b of its units a · tanh b
        well.first.view(2, width, -1)[:, :known] = before.first.view(2, known, -1)
        well.second.view(2, width, -1)[:, :known] = 0
        well.second.view(2, width, -1)[:, :known, : 1 + known] = before.second.view(2, known, -1)
        for weights, old_weights in ((well.exponents, before.exponents), (well.factors, before.factors)):
            for block, old_block in zip(_by_input(weights, well), _by_input(old_weights, before)):
                block[:, : old_block.shape[1]] = old_block
        well.offsets.copy_(before.offsets)
    net.mixing.copy_(old.mixing)
    return Cloud(cloud.operator, net, cloud.walkers.repeated(walkers), cloud.power)


def _by_input(weights: Tensor, well: WellNetwork) -> tuple[Tensor, ...]:
    """Views of the output weights on the features, the invariants, each hidden layer and the products."""
    return weights.tensor_split(np.cumsum(well.sizes[:-1]).tolist(), 1)
