"""The reasons not to trust a run of `Penalized`, each with its likely cause."""

import math
from typing import NamedTuple

import numpy as np

from ritzlib.own.network import NOT_SMOOTH, has_true_gradients
from ritzlib.penalized.modes import OwnModes
from ritzlib.penalized.penalties import Penalties
from ritzlib.penalized.training import Training
from ritzlib.result import Doubt

LARGEST_OVERLAP = 0.15  # of two unit minimisers, which the paper's penalty theorem (notebook 1) makes orthogonal
NORM_FACTOR = 4 / 3  # by which ‖ξ‖² may differ from the theorem's; a network that has collapsed is far outside
LARGEST_TRAINING_ERROR, LARGEST_ERROR = 0.02, 0.2  # of the spectrum's scale, for a result that counts as converged
DIVERGED = Doubt("diverged", "training diverged; lower learning_rate, and check that the coefficients are finite")


class RelativeErrors(NamedTuple):
    """Arrays (k,) in units of the spectrum's scale. `rise` is the final eigenvalue less that of late training."""

    total: np.ndarray
    training: np.ndarray
    rise: np.ndarray
    noise: np.ndarray


def find(
    training: Training, quotients: np.ndarray, norms: np.ndarray, overlaps: np.ndarray, errors: RelativeErrors
) -> list[Doubt]:
    """The doubts, from the networks' a(ξ,ξ)/‖ξ‖² (k,), ‖ξ‖² (k,) and normalised overlaps (k, k)."""
    doubts = _memorised(training, errors)
    if not doubts and training.settings.loss is None:  # the penalty theorem is about the paper's loss
        doubts = _collapses(quotients, norms, overlaps, training.penalties)
    doubts = doubts or _too_inexact(training, errors)
    modes = training.modes
    if isinstance(modes, OwnModes) and not all(has_true_gradients(net, modes.domain) for net in modes.networks):
        doubts.append(Doubt("not smooth", f"the network's energy is wrong: {NOT_SMOOTH}"))
    return doubts


def _memorised(training: Training, errors: RelativeErrors) -> list[Doubt]:
    """Whether training has failed, with an eigenvalue that is lower on the fixed pool of points than on new ones."""
    has_failed = errors.training.max() > LARGEST_TRAINING_ERROR
    is_lower_on_pool = errors.rise.max() > max(3 * errors.noise.max(), errors.training.max() / 20)
    if not (training.settings.pool and has_failed and is_lower_on_pool):
        return []
    message = (
        f"the network has memorised its pool: on new points its eigenvalue is higher by {errors.rise.max():.1%} of "
        "the spectrum; enlarge pool, or leave it out, since more steps make that worse"
    )
    return [Doubt("memorised", message)]


def _collapses(quotients: np.ndarray, norms: np.ndarray, overlaps: np.ndarray, penalties: Penalties) -> list[Doubt]:
    """Where the penalty theorem's ξ_i ⊥ ξ_j and ‖ξ‖² = 1 − (λ − shift)/ε₂ fail, in the order of training."""
    doubts = []
    expected_norms = 1 - (quotients - penalties.shift) / penalties.eps2
    for j, (norm, expected) in enumerate(zip(norms, expected_norms)):
        with_earlier = abs(overlaps[j, :j])
        if with_earlier.max(initial=0) > LARGEST_OVERLAP:
            cause = f"its overlap with mode {with_earlier.argmax() + 1} is {with_earlier.max():.2f}"
        elif expected <= 0 or not 1 / NORM_FACTOR < norm / expected < NORM_FACTOR:
            cause = f"its squared norm is {norm:.2g} where the penalty theorem gives {expected:.2g}"
        else:
            continue
        message = f"mode {j + 1} collapsed: {cause}; raise steps, or constraint_penalty, which must exceed λ"
        doubts.append(Doubt("collapsed", message))
    return doubts


def _too_inexact(training: Training, errors: RelativeErrors) -> list[Doubt]:
    """The errors may be NaN."""
    if not errors.training.max() <= LARGEST_TRAINING_ERROR:
        message = f"the training error may be {errors.training.max():.1%} of the spectrum; {_advice(training)}"
        return [Doubt("too inexact", message)]
    if not errors.total.max() <= LARGEST_ERROR:
        is_noise = 3 * errors.noise.max() > errors.total.max() / 2
        setting = "evaluation_points" if is_noise else "boundary_penalty"
        return [Doubt("too inexact", f"the error may be {errors.total.max():.0%} of the spectrum; raise {setting}")]
    return []


def _advice(training: Training) -> str:
    """What lowers the training error."""
    settings, problem = training.settings, training.problem
    remedies = ["raise steps or width"]
    if settings.sampling == "uniform" and problem.domain.dim > 5:
        remedies.insert(0, "few uniform points fall where the modes live, so take sampling='adaptive'")
    if not settings.restarts and not settings.pool:
        remedies.append("allow restarts, in case a mode was skipped")
    if training.penalties.eps1 < math.inf and problem.domain.has_cutoff and problem.dirichlet.any():
        remedies.append("impose the walls exactly with boundary_penalty=math.inf")
    return ", or ".join(remedies)
