"""Gaussian states move downhill in their energy, by shifting and by changing their widths. Walls repel them."""

import numpy as np
import torch

from ritzlib.subspace.locate.landscape import DIFFERENCE, HUGE, Gaussians, Landscape

MOST_STEPS, WATCHED = 90, 20  # of a descent, and the last ones, in which a Gaussian at rest hardly moves
SETTLED = 0.03  # a descent ends once all its steps are shorter
FIRST_STEP = 0.3, 0.05  # of a centre in widths, and of log σ
LEAST_STEP, LONGEST_STEP = 0.01, (HUGE, 0.4)
SAMPLES = 8  # for the gradient of a weight's energy
TOO_NARROW = 2000  # widths in one step; no dip is that far from its well, so the Gaussian must widen
ROUNDING = 1e-14  # of an energy
CLEARANCE = 1.3  # of the wall barrier; it gives a Gaussian in a box the width of the box's ground state
GAUSS_NODES = 3**0.5 * np.array([-1, 0, 1])  # for a standard normal variable


def descend(land: Landscape, g: Gaussians) -> tuple[Gaussians, np.ndarray]:
    """Where the Gaussians get to, and which of them (m,) have come to rest in a well.

    The steps are Rprop's (Riedmiller and Braun, 1993), which go by the gradient's signs and so suit any units.
    """
    lower, upper = np.where(land.periods > 0, [[-HUGE], [HUGE]], np.clip(land.domain.bounds(), -HUGE, HUGE))
    widest = land.domain.half_widths.clip(max=HUGE) / 3**0.5 @ abs(np.linalg.inv(g.frame))  # a uniform density's
    sizes, longest = np.reshape([FIRST_STEP, LONGEST_STEP], (2, 2, 1, 1))
    before, path = np.zeros(()), [g]
    while len(path) <= MOST_STEPS and sizes.max() > SETTLED:
        gradient = _gradient(land, g)
        can_fall, can_rise = np.stack([[g.centers > lower, g.widths > 0], [g.centers < upper, g.widths < widest]])
        signs = 1.0 * ((gradient > 0) & can_fall) - ((gradient < 0) & can_rise)  # none where the gradient is NaN
        sizes = (sizes * np.where(signs * before > 0, 1.4, 0.5)).clip(LEAST_STEP, longest)
        (shifts, growths), before = -signs * sizes, signs
        strides = sizes[0].max(1, keepdims=True)
        is_travelling = (strides > 1) & (strides < TOO_NARROW)  # widening on the way would blur a distant well
        centers = (g.centers + (shifts * g.widths) @ g.frame).clip(lower, upper)
        widths = g.widths * np.exp(np.where(is_travelling & (growths > 0), 0, growths))
        path.append(g := Gaussians(centers, np.minimum(widths, widest), g.frame))
    has_stopped = (sizes.max((0, 2)) <= SETTLED) | _hardly_moved(land, path[-WATCHED:][0], g)
    is_inside = (_clearances(land, g)[0] > 0).all(1)
    return g, has_stopped & is_inside & ~_is_free(land, g)


def _hardly_moved(land: Landscape, earlier: Gaussians, g: Gaussians) -> np.ndarray:
    """Which (m,) have only jittered, as noise in the gradient makes them."""
    moved = abs(land.offsets(earlier.centers, g.centers) @ np.linalg.inv(g.frame) / g.widths)
    return (moved.max(1) < 10) & (abs(np.log(g.widths / earlier.widths)).max(1) < 2)


def energies_with_walls(land: Landscape, g: Gaussians) -> tuple[np.ndarray, np.ndarray]:
    """As `Landscape.energies`, with the barrier of the walls, in units of the largest quantum."""
    levels, quanta = land.energies(g)
    return levels + quanta.max(1) * _barriers(_clearances(land, g)[0]).sum(1), quanta


def _gradient(land: Landscape, g: Gaussians) -> np.ndarray:
    """Of the energy (2, m, d), with respect to the centre in units of the widths, and to log σ.

    Along each axis in turn, the energy's integrand is replaced by its parabola through the `GAUSS_NODES`, while the
    other axes stand at a random point and at its mirror image. So there is no noise where the potential separates.
    """
    count, dim = g.widths.shape
    base = land.rng.normal(size=(count, 1, 1, 1, dim)) * np.reshape([1, -1], (2, 1, 1, 1))
    z = np.where(np.eye(dim, dtype=bool), GAUSS_NODES[:, None, None], base)
    V, quanta = land.on_gaussians(g, z.reshape(count, -1, dim))
    terms = V, quanta.sum(2) / 4  # the kinetic one varies with a. Added to V, it would round a faint tail away
    of_terms = sum(np.stack(_parabolas(term.reshape(count, 2, 3, dim).sum(1) / 2)) for term in terms)
    quanta = quanta[:, dim]  # at one of the points: the first axis's middle node
    clearances, their_gradients = _clearances(land, g)
    of_walls = -2 * quanta * (their_gradients @ _barriers(clearances)[..., None])[..., 0]
    return of_terms + of_walls + _kinetic_gradient(land, g, quanta)


def _kinetic_gradient(land: Landscape, g: Gaussians, quanta: np.ndarray) -> np.ndarray:
    """As `_gradient`, of the mean of Σ quanta · (z + ∇log ρ)²/4 for a fixed a.

    With r = quanta · (z + ∇log ρ) and the Hessian H of log ρ, it is the mean of Hr/2, and of z (Hr − r)/2. The product
    Hr is a difference of two gradients, so it takes a number of points like d, and not d².
    """
    if not land.weighted:
        return np.stack([0 * quanta, -quanta / 2])
    z = land.rng.normal(size=(len(g), SAMPLES // 2, g.widths.shape[1]))
    z = np.hstack([z, -z])
    here = land.log_density_gradient(g, z)
    r = quanta[:, None] * (z + here)
    step = DIFFERENCE / np.linalg.norm(r, axis=2, keepdims=True)
    Hr = (land.log_density_gradient(g, z + step * r) - here) / step
    return np.stack([Hr, z * (Hr - r)]).mean(2) / 2


def _parabolas(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes and the second derivatives (m, ...), from the values (m, 3, ...) at the `GAUSS_NODES`."""
    behind, here, ahead = f.swapaxes(0, 1)
    return (ahead - behind) / 12**0.5, (ahead + behind - 2 * here) / 3


def _clearances(land: Landscape, g: Gaussians) -> tuple[np.ndarray, np.ndarray]:
    """How many standard deviations (m, walls) each Gaussian lies within each wall, and the gradients (2, m, d, walls).

    That is the wall function's mean over its deviation, from its parabola along each axis.
    """
    (count, dim), real = g.widths.shape, ~land.problem.periodic
    if not real.any():
        return np.zeros((count, 0)), np.zeros((2, count, dim, 0))
    x = g.points((GAUSS_NODES[:, None, None] * np.eye(dim)).reshape(-1, dim))
    f = land.domain.wall_functions(torch.from_numpy(x.reshape(-1, dim))).numpy()[:, real].reshape(count, 3, dim, -1)
    s, c = _parabolas(f)
    mean, variance = f[:, 1, :1] + c.sum(1, keepdims=True) / 2, (s**2 + c**2 / 2).sum(1, keepdims=True) + 1e-200
    gradients = np.stack([s - mean * s * c / variance, c - mean * (s**2 + c**2) / variance]) / variance**0.5
    reflecting = 1.0 * ~land.problem.dirichlet[real]  # a mode comes about one deviation nearer to these
    return (mean / variance**0.5)[:, 0] + reflecting, gradients


def _barriers(clearances: np.ndarray) -> np.ndarray:
    """Each wall's energy, in quanta. Far outside, and where a wall function is NaN, it grows no more."""
    return np.exp(-2 * (np.fmax(clearances, -3) - CLEARANCE))


def _is_free(land: Landscape, g: Gaussians) -> np.ndarray:
    """Whether spreading its softer open axes without limit changes the potential energy less than the kinetic.

    On such a plain, noise in the gradient can stop a Gaussian that nothing holds.
    """
    is_open = np.isinf(land.domain.half_widths)
    if land.weighted or not is_open.any():
        return np.zeros(len(g), bool)
    quanta = land.energies(g)[1]
    soft = is_open & (quanta <= np.sqrt(quanta.min(1) * quanta.max(1))[:, None])

    def mean_potential(factor: float) -> np.ndarray:
        """Mirroring the soft axes cancels the noise of their coupling to the others."""
        mirrored = [land.nodes * np.where(soft, sign * factor, 1)[:, None] for sign in (1, -1)]
        return land.on_gaussians(g, np.hstack(mirrored))[0].mean(1)

    kinetic, held = (quanta * soft).sum(1) / 4, mean_potential(1)
    return soft.any(1) & (abs(mean_potential(1e6) - held) < kinetic + ROUNDING * abs(held))
