"""The wide basis: each envelope times the features of each axis, the invariants, and many product states.

It has no hidden units, so one linear solve finds its best functions. They start training, and show a skipped mode.
"""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from ritzlib.subspace.sampled.features import Products, lowest_quanta
from ritzlib.subspace.sampled.jets import Jet
from ritzlib.subspace.sampled.network import MixtureModes
from ritzlib.subspace.sampled.operator import Applied, Batch, Operator
from ritzlib.subspace.sampled.ritz import schur_pairs

MOST_CANDIDATES = 400  # products, in all wells together
DEPENDENT = 1e-7  # a combination of float32 functions with less relative mass is mostly rounding


def candidates(operator: Operator, net: MixtureModes, k: int) -> list[Products]:
    """For each well, the products that should turn its ground state into the lowest k modes and the next ones."""
    dim = operator.domain.dim
    count = min(max(MOST_CANDIDATES // len(net.wells), dim + 1), max(3 * k, 2 * dim) + 20)
    quanta = (lowest_quanta(count, well.curvature, well.fullness, operator.metric(well)) for well in net.wells)
    return [well.products_for(some) for well, some in zip(net.wells, quanta)]


@torch.no_grad()
def wide_basis(
    operator: Operator, net: MixtureModes, products: list[Products], batch: Batch, whole: bool = True
) -> Applied:
    """The columns go by well, then by envelope, then by the axes' features, the invariants and the products.

    Unless it is `whole`, it lacks those features and the further envelopes. Their products reach beyond the walkers of
    trained modes, where the estimator would give them too low an energy.
    """
    columns = []
    for well, inputs, some in zip(net.wells, operator.input_jets(net, batch.x), products):
        metric, action = operator.metric(well), operator.localised(batch.action, well)
        exponents, _ = well.jets(inputs, metric)
        factors = [inputs.axes.combined(torch.eye(well.sizes[0]).to(well.first), metric)] if whole else []
        factors += [jet for jet in (inputs.invariants, some.jet(well.coordinates(batch.x), metric)) if len(jet.value)]
        for m, log_scale in enumerate(action.log_scale[: None if whole else 1]):
            J = Jet(*(part[..., m : m + 1, :] for part in exponents))
            columns += [action._replace(log_scale=log_scale).on(J, f) for f in factors]
    U, HU = (torch.cat(parts).T.double() for parts in zip(*columns))
    return Applied(U, HU, batch.inside)


def mean_matrices(samples: Iterable[Applied]) -> tuple[Tensor, Tensor]:
    """K, which is not symmetrised, and M."""
    total, count = torch.zeros(()), 0
    for count, applied in enumerate(samples, 1):  # noqa: B007
        total = total + torch.stack(applied.matrices())
    return total[0] / count, total[1] / count


class Split(NamedTuple):
    """A basis, split into the Ritz pairs of some of its functions and the Ritz pairs of what is orthogonal to them.

    `couplings` are (v, Hu) for the other v and the first u. They come from u's residual, so their noise vanishes with
    it. The noise of (u, Hv) does not, and would look like a gain.
    """

    values: Tensor
    vectors: Tensor
    other_values: Tensor
    other_vectors: Tensor
    couplings: Tensor

    @classmethod
    def of(cls, K: Tensor, M: Tensor, functions: Tensor, damping: float = 0.0, cut: float = DEPENDENT) -> "Split":
        """For the `functions` (basis, m), given as columns of coefficients.

        The others pay `damping` times the squared couplings for each squared coefficient. This is Levenberg's and
        Marquardt's way to keep noise from being fitted with large weights that cancel. Others with less relative
        mass than `cut` are left out.
        """
        values, C = schur_pairs(functions.T @ K @ functions, functions.T @ M @ functions)
        vectors = functions @ C
        others = torch.diag(M.diagonal().clamp_min(1e-300).rsqrt())
        others = others - vectors @ (vectors.T @ M @ others)
        masses, directions = torch.linalg.eigh(others.T @ M @ others)
        others = others @ directions[:, masses > cut] / masses[masses > cut].sqrt()
        couplings = others.T @ K @ vectors
        ridge = torch.diag(damping * couplings.square().sum(0).median() * M.diagonal())
        other_values, C = torch.linalg.eigh(others.T @ ((K + K.T) / 2 + ridge) @ others)
        return cls(values, vectors, other_values, others @ C, C.T @ couplings)

    def improved(self, least_gap: float) -> Tensor:
        """The Ritz functions (basis, m) after Newton's step, which is first-order perturbation theory."""
        gaps = (self.other_values[:, None] - self.values).clamp(min=least_gap)
        return self.vectors - self.other_vectors @ (self.couplings / gaps)

    def checked_on(self, K: Tensor, M: Tensor) -> "Split":
        """With no other value below its quotient on an independent sample. A low one may have been fitted to noise."""
        energies, masses = ((self.other_vectors * (part @ self.other_vectors)).sum(0) for part in (K, M))
        return self._replace(other_values=torch.fmax(self.other_values, energies / masses))

    def joint_values(self) -> Tensor:
        """The Ritz values of the whole basis."""
        H = torch.diag(torch.cat([self.values, self.other_values]))
        H[len(self.values) :, : len(self.values)] = self.couplings
        return torch.linalg.eigvalsh(H)  # it reads the lower triangle
