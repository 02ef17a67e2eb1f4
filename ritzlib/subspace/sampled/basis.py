"""The wide basis: each envelope times each of the network's inputs, and times many products of one polynomial per axis.

It has no hidden units, so one linear solve finds its best functions. They start training, and show a skipped mode.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ritzlib.subspace.sampled.cloud import BATCHES, Cloud, log_weights_of
from ritzlib.subspace.sampled.features import Products, lowest_degrees
from ritzlib.subspace.sampled.jets import Jet
from ritzlib.subspace.sampled.network import FAR, MixtureModes, WellNetwork
from ritzlib.subspace.sampled.operator import Applied, Batch, Operator
from ritzlib.subspace.sampled.ritz import schur_pairs

MOST_CANDIDATES = 400  # products, in all wells together; the cost of K goes with the square
DEPENDENT = 1e-7  # a combination of float32 functions with less relative mass is mostly rounding
FAR_APART = 6  # widths; two Gaussian orbitals at this distance overlap by 0.01
SURVIVING = 1e-2  # ‖Pf‖² over the sum of its terms' squared norms; with less, large weights would have to cancel


def candidate_products(cloud: Cloud, k: int) -> list[Products]:
    """For each well, the products that should turn its ground state into the lowest k modes and the next ones."""
    operator, wells, dim = cloud.operator, cloud.net.wells, cloud.operator.domain.dim
    wanted = max(3 * k, 2 * dim) + 20  # ample, since `lowest_degrees` only guesses their order
    most = max(MOST_CANDIDATES // len(wells), dim + 1)  # the budget leaves one for each axis
    degrees = [_candidate_degrees(operator, *pair, min(wanted, most)) for pair in zip(wells, _quanta(cloud))]
    if not (operator.problem.dirichlet | operator.problem.periodic).all():
        degrees = [_with_higher_degrees(some)[:most] for some in degrees]
    return [well.products_for(some) for well, some in zip(wells, degrees)]


def _quanta(cloud: Cloud) -> Iterator[np.ndarray]:
    """For each well, the energy (d,) of the first excitation along each axis, which is about A over the variance.

    Between two walls the ground state may be far wider than the well's Gaussian, so the walkers give its variance.
    """
    components, x = cloud.walkers.mixture.assign(cloud.walkers.x)
    for i, well in enumerate(cloud.net.wells):
        s = well.coordinates(x[components // cloud.net.config["envelopes"] == i])
        variances = np.fmax(s.square().mean(1).cpu().numpy(), 1)  # the Gaussian's is one
        yield cloud.operator.metric(well).matrix.diagonal() / np.where(well.relative_variance > FAR**-2, variances, 1)


def _candidate_degrees(operator: Operator, well: WellNetwork, quanta: np.ndarray, count: int) -> np.ndarray:
    """The `count` lowest degrees of each of three kinds, which are the same unless there are identical particles.

    The first kind is for bosons, and begins with the constant. Fermions need it too: two may have the same polynomial
    if an envelope gives them different decays. The second has the true statistics. The third lets particles share
    their orbitals unless they are far apart, since the fit of the envelope may have brought them together.
    """
    sharing = operator.domain.symmetry.within_well(well.center, well.axes)
    kinds = sharing.without_signs(), sharing, operator.domain.symmetry.within_well(well.center, well.axes, FAR_APART)
    on_axes = well.curvature, well.relative_variance, quanta
    return unique_rows(np.vstack([lowest_degrees(count, *on_axes, kind) for kind in kinds]))


def _with_higher_degrees(degrees: np.ndarray) -> np.ndarray:
    """These degrees (n, d), and the lower half of them again with one nonzero degree raised by one or by two.

    No cutoff makes a product meet a Neumann or Robin wall's condition. Between two such walls, x has a fifth more
    energy than the cosine that it stands for, and that mode could be skipped. With x³ it is right to a thousandth.
    """
    units = np.eye(degrees.shape[1], dtype=int)
    raised = [row + by * unit for row in degrees[: len(degrees) // 2] for unit in units[row > 0] for by in (1, 2)]
    return unique_rows(np.vstack([degrees, *raised]))


def unique_rows(array: np.ndarray) -> np.ndarray:
    """Each row once, in the order of their first appearance."""
    return array[np.sort(np.unique(array, axis=0, return_index=True)[1])]


@torch.no_grad()
def wide_basis(
    operator: Operator, net: MixtureModes, products: list[Products], batch: Batch, complete: bool = True
) -> Applied:
    """The basis and its image under H. The columns go by well, then by envelope, then: features, invariants, products.

    Unless it is `complete`, it has no features, and only each well's first envelope. The slower ones would reach beyond
    the walkers of trained modes, where the estimator would give them too low an energy.
    """
    columns = []
    for well, inputs, well_products in zip(net.wells, operator.input_jets(net, batch.x), products):
        metric = operator.metric(well)
        terms = operator.terms_for(well, batch.terms)
        exponents, _ = well.jets(inputs, metric)
        factors = [inputs.axes.combined(torch.eye(well.sizes[0]).to(well.first), metric)] if complete else []
        if len(inputs.invariants.value):
            factors.append(inputs.invariants)
        factors.append(well_products.jet(well.coordinates(batch.x), metric))
        for m, log_scale in enumerate(terms.log_scale if complete else terms.log_scale[:1]):
            J = Jet(*(part[..., m : m + 1, :] for part in exponents))
            columns += [terms._replace(log_scale=log_scale).apply(J, f) for f in factors]
    U, HU = (torch.cat(parts).T.double() for parts in zip(*columns))
    return Applied(U, HU, batch.inside)


def projected_basis(cloud: Cloud, products: list[Products], batch: Batch, complete: bool = True) -> Applied:
    """The `wide_basis`, summed over the exchanges of identical particles."""
    operator, symmetry = cloud.operator, cloud.operator.domain.symmetry
    at_images = (wide_basis(operator, cloud.net, products, image, complete) for image in batch.images(symmetry))
    return Applied.projected(symmetry, at_images)


def survivors(cloud: Cloud, products: list[Products], complete: bool = True) -> Tensor:
    """A mask of the columns that the projection leaves. Of two fermions in one orbital, it leaves only rounding."""
    operator, symmetry, x = cloud.operator, cloud.operator.domain.symmetry, cloud.walkers.x[::BATCHES]
    batch = operator.interior(x, log_weights_of(cloud.log_density(x)))
    terms = [wide_basis(operator, cloud.net, products, image, complete).U for image in batch.images(symmetry)]
    return symmetry.project(terms).square().sum(0) >= SURVIVING * sum(term.square().sum(0) for term in terms)


def mean_matrices(samples: Iterable[Applied]) -> tuple[Tensor, Tensor]:
    """The means of K, which is not symmetrised, and of M."""
    total, count = torch.zeros(()), 0
    for applied in samples:
        total = total + torch.stack(applied.matrices())
        count += 1
    return total[0] / count, total[1] / count


class Partition(NamedTuple):
    """A basis in two orthogonal blocks, each diagonalised: the Ritz pairs u of some functions, and those v of the rest.

    `couplings` are the (v, Hu). They come from u's residual, so their noise vanishes with it. The noise of (u, Hv) does
    not, and would look like a gain in energy.
    """

    values: Tensor
    vectors: Tensor
    other_values: Tensor
    other_vectors: Tensor
    couplings: Tensor

    @classmethod
    def of(cls, K: Tensor, M: Tensor, functions: Tensor, damping: float = 0.0, cut: float = DEPENDENT) -> "Partition":
        """The first block is the span of the `functions` (basis, m), which are columns of coefficients.

        In the second, each squared coefficient adds `damping` times a typical squared coupling to the energy. As in
        Levenberg–Marquardt, this keeps noise from being fitted with large coefficients that cancel. Directions with
        less relative mass than `cut` are left out.
        """
        values, C = schur_pairs(functions.T @ K @ functions, functions.T @ M @ functions)
        vectors = functions @ C

        others = torch.diag(M.diagonal().clamp_min(1e-300).rsqrt())  # the basis, normalised
        others = others - vectors @ (vectors.T @ M @ others)
        masses, directions = torch.linalg.eigh(others.T @ M @ others)
        others = others @ directions[:, masses > cut] / masses[masses > cut].sqrt()

        couplings = others.T @ K @ vectors
        ridge = torch.diag(damping * couplings.square().sum(0).median() * M.diagonal())
        other_values, C = torch.linalg.eigh(others.T @ ((K + K.T) / 2 + ridge) @ others)
        return cls(values, vectors, other_values, others @ C, C.T @ couplings)

    def improved(self, least_gap: float) -> Tensor:
        """The u (basis, m) after Newton's step, which is first-order perturbation theory: u − Σ v (v, Hu)/gap."""
        gaps = (self.other_values[:, None] - self.values).clamp(min=least_gap)
        return self.vectors - self.other_vectors @ (self.couplings / gaps)

    def checked_on(self, K: Tensor, M: Tensor) -> "Partition":
        """Raise each v's value to its Rayleigh quotient on an independent sample: a low one may be fitted noise."""
        energies, masses = ((self.other_vectors * (matrix @ self.other_vectors)).sum(0) for matrix in (K, M))
        return self._replace(other_values=torch.fmax(self.other_values, energies / masses))

    def all_values(self) -> Tensor:
        """The Ritz values of the whole basis."""
        H = torch.diag(torch.cat([self.values, self.other_values]))
        H[len(self.values) :, : len(self.values)] = self.couplings
        return torch.linalg.eigvalsh(H)  # it reads the lower triangle
