"""Minimise the energy of Gaussian states over their centres and widths. A barrier term keeps them off the walls.

For m Gaussians, gradients and steps are (2, m, d): first for the centres, in widths, and then for the log widths.
"""

import numpy as np
import torch

from ritzlib.subspace.locate.landscape import DIFFERENCE, HUGE, Gaussians, Landscape

MOST_STEPS = 90  # steps that grow by `GROWTH` cover 1e13 widths in these
GROWTH, SHRINKAGE = 1.4, 0.5  # of a step size, while its gradient keeps its sign and when that changes
FIRST_STEP = np.reshape([0.3, 0.05], (2, 1, 1))
LONGEST_STEP = np.reshape([HUGE, 0.4], (2, 1, 1))  # a centre may have far to go
LEAST_STEP = 0.01  # so that a step size can soon grow again
CONVERGED_STEP = 0.03  # training refines a well, so a few percent of a width are enough
TOO_NARROW = 2000  # widths in one step; no start is that far from its well, so the Gaussian must widen
LAST_STEPS, JITTER = 20, (10, 2)  # over these steps, noise in the gradient may move a centre and a log width so far
SAMPLES = 8  # points, for the gradient of the kinetic energy where ρ varies
ROUNDING = 1e-14  # relative, of an energy
CLEARANCE = 1.3  # in the walls' barrier; it gives a Gaussian in a box the width of the box's ground state
GAUSS_NODES = 3**0.5 * np.array([-1, 0, 1])  # of the Gauss–Hermite rule for a standard normal variable


def descend(landscape: Landscape, g: Gaussians) -> tuple[Gaussians, np.ndarray]:
    """Move the Gaussians downhill. Returns where they end, and which of them (m,) have come to rest in a well.

    The steps are Rprop's (Riedmiller and Braun, 1993), which go by the gradient's signs and so suit any units.
    """
    bounds = _Bounds(landscape, g.frame)
    step_sizes, previous, path = FIRST_STEP, np.zeros(()), [g]
    while len(path) <= MOST_STEPS and step_sizes.max() > CONVERGED_STEP:
        directions = bounds.downhill(g, _gradient(landscape, g))
        step_sizes = step_sizes * np.where(directions * previous > 0, GROWTH, SHRINKAGE)
        step_sizes = step_sizes.clip(LEAST_STEP, LONGEST_STEP)
        g = bounds.clip(_stepped(g, directions, step_sizes))
        previous = directions
        path.append(g)
    has_converged = step_sizes.max((0, 2)) <= CONVERGED_STEP
    has_stopped = has_converged | _only_jittered(landscape, path[-LAST_STEPS:][0], g)
    is_inside = (_clearances(landscape, g)[0] > 0).all(1)
    return g, has_stopped & is_inside & ~_is_unconfined(landscape, g)


class _Bounds:
    """A centre stays in the domain's bounding box, and no width exceeds that of the uniform density there."""

    def __init__(self, landscape: Landscape, frame: np.ndarray) -> None:
        domain, is_periodic = landscape.domain, landscape.periods > 0
        self.lower, self.upper = np.where(is_periodic, [[-HUGE], [HUGE]], np.clip(domain.bounds(), -HUGE, HUGE))
        self.widest = domain.half_widths.clip(max=HUGE) / 3**0.5 @ abs(np.linalg.inv(frame))

    def downhill(self, g: Gaussians, gradient: np.ndarray) -> np.ndarray:
        """The signs of −gradient. They are zero where a bound is in the way, or the gradient is NaN."""
        can_rise = np.stack([g.centers < self.upper, g.widths < self.widest])
        can_fall = np.stack([g.centers > self.lower, g.widths > 0])
        return 1.0 * ((gradient < 0) & can_rise) - ((gradient > 0) & can_fall)

    def clip(self, g: Gaussians) -> Gaussians:
        return Gaussians(g.centers.clip(self.lower, self.upper), np.minimum(g.widths, self.widest), g.frame)


def _stepped(g: Gaussians, directions: np.ndarray, step_sizes: np.ndarray) -> Gaussians:
    """After one step. One that moves by over a width does not widen, or it would average a distant well away."""
    shifts, growths = directions * step_sizes
    speeds = step_sizes[0].max(1, keepdims=True)
    is_travelling = (speeds > 1) & (speeds < TOO_NARROW)
    growths = np.where(is_travelling & (growths > 0), 0, growths)
    return Gaussians(g.centers + (shifts * g.widths) @ g.frame, g.widths * np.exp(growths), g.frame)


def _only_jittered(landscape: Landscape, earlier: Gaussians, g: Gaussians) -> np.ndarray:
    """Which Gaussians (m,) are within `JITTER` of their `earlier` state."""
    shifts = landscape.offsets(earlier.centers, g.centers) @ np.linalg.inv(g.frame) / g.widths
    growths = np.log(g.widths / earlier.widths)
    return (abs(shifts).max(1) < JITTER[0]) & (abs(growths).max(1) < JITTER[1])


def energies_with_walls(landscape: Landscape, g: Gaussians) -> tuple[np.ndarray, np.ndarray]:
    """As `Landscape.energies`, with the walls' barrier added. Its unit is the Gaussian's largest quantum."""
    levels, quanta = landscape.energies(g)
    return levels + quanta.max(1) * _barriers(_clearances(landscape, g)[0]).sum(1), quanta


def _gradient(landscape: Landscape, g: Gaussians) -> np.ndarray:
    """An estimate of the gradient of the energy and the walls' barrier.

    For a standard normal z, the mean of f(z) has the derivatives ⟨f′⟩ by the centre and ⟨f″⟩ by the log width. Along
    each axis in turn, we take these from the parabola through the `GAUSS_NODES`, while the other axes stand at a random
    point and at its mirror image. So there is no noise where the potential separates.
    """
    count, dim = g.widths.shape
    others = landscape.rng.normal(size=(count, 1, 1, 1, dim)) * np.reshape([1, -1], (2, 1, 1, 1))
    z = np.where(np.eye(dim, dtype=bool), GAUSS_NODES[:, None, None], others)  # (m, mirror, node, axis, d)
    V, quanta = landscape.on_gaussians(g, z.reshape(count, -1, dim))

    def gradient_of_mean(f: np.ndarray) -> np.ndarray:
        return np.stack(_derivatives(f.reshape(count, 2, 3, dim).mean(1)))

    # The kinetic energy varies with a = A/ρ. Added to V before the differences, it would round a faint tail away.
    of_coefficients = gradient_of_mean(V) + gradient_of_mean(quanta.sum(2) / 4)
    quanta = quanta[:, dim]  # any one point will do; this is the first axis's middle node
    clearances, clearance_gradients = _clearances(landscape, g)
    of_walls = -2 * quanta * (clearance_gradients @ _barriers(clearances)[..., None])[..., 0]
    return of_coefficients + of_walls + _kinetic_gradient(landscape, g, quanta)


def _kinetic_gradient(landscape: Landscape, g: Gaussians, quanta: np.ndarray) -> np.ndarray:
    """The gradient of the kinetic energy, the mean of Σ quanta · (z + ∇log ρ)²/4, for a fixed a.

    With r = quanta · (z + ∇log ρ) and the Hessian H of log ρ, it is the mean of Hr/2, and of z (Hr − r)/2. The product
    Hr is a difference of two gradients, so it takes a number of points like d, and not d².
    """
    if not landscape.weighted:
        return np.stack([0 * quanta, -quanta / 2])
    z = landscape.rng.normal(size=(len(g), SAMPLES // 2, g.widths.shape[1]))
    z = np.hstack([z, -z])
    grad_log_density = landscape.log_density_gradient(g, z)
    r = quanta[:, None] * (z + grad_log_density)
    step = DIFFERENCE / np.linalg.norm(r, axis=2, keepdims=True)
    Hr = (landscape.log_density_gradient(g, z + step * r) - grad_log_density) / step
    return np.stack([Hr, z * (Hr - r)]).mean(2) / 2


def _derivatives(f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """f′ and f″ (m, ...) by central differences, from the values (m, 3, ...) at the `GAUSS_NODES`."""
    behind, here, ahead = f.swapaxes(0, 1)
    return (ahead - behind) / 12**0.5, (ahead + behind - 2 * here) / 3


def _clearances(landscape: Landscape, g: Gaussians) -> tuple[np.ndarray, np.ndarray]:
    """How many standard deviations (m, walls) each Gaussian lies within each wall, and the gradients (2, m, d, walls).

    That is the mean over the standard deviation of the wall's function f, which is positive inside. With a parabola
    for f along each axis, the mean is f(0) + Σ f″/2 and the variance Σ f′² + f″²/2.
    """
    count, dim = g.widths.shape
    is_wall = ~landscape.problem.periodic
    if not is_wall.any():
        return np.zeros((count, 0)), np.zeros((2, count, dim, 0))
    x = g.points((GAUSS_NODES[:, None, None] * np.eye(dim)).reshape(-1, dim))
    f = landscape.domain.wall_functions(torch.from_numpy(x.reshape(-1, dim))).numpy()
    f = f[:, is_wall].reshape(count, 3, dim, -1)
    f1, f2 = _derivatives(f)
    mean = f[:, 1, :1] + f2.sum(1, keepdims=True) / 2
    variance = (f1**2 + f2**2 / 2).sum(1, keepdims=True) + 1e-200
    gradients = np.stack([f1 - mean * f1 * f2 / variance, f2 - mean * (f1**2 + f2**2) / variance]) / variance**0.5
    is_reflecting = ~landscape.problem.dirichlet[is_wall]  # a mode comes about one deviation nearer to these
    return (mean / variance**0.5)[:, 0] + is_reflecting, gradients


def _barriers(clearances: np.ndarray) -> np.ndarray:
    """Each wall's energy, in quanta. From three deviations outside, and where a clearance is NaN, it grows no more."""
    return np.exp(-2 * (np.fmax(clearances, -3) - CLEARANCE))


def _is_unconfined(landscape: Landscape, g: Gaussians) -> np.ndarray:
    """Which Gaussians (m,) nothing holds. Where the potential is flat, noise in the gradient can stop one all the same.

    The test widens the *soft* axes a millionfold: those without an end whose quantum is below the geometric mean of the
    extremes. A Gaussian is unconfined if its potential energy then changes by less than the kinetic energy it loses.
    """
    is_endless = np.isinf(landscape.domain.half_widths)
    if landscape.weighted or not is_endless.any():
        return np.zeros(len(g), bool)
    quanta = landscape.energies(g)[1]
    is_soft = is_endless & (quanta <= np.sqrt(quanta.min(1) * quanta.max(1))[:, None])

    def mean_potential(widening: float) -> np.ndarray:
        """Mirroring the soft axes cancels the noise of their coupling to the others."""
        mirrored = [landscape.nodes * np.where(is_soft, sign * widening, 1)[:, None] for sign in (1, -1)]
        return landscape.on_gaussians(g, np.hstack(mirrored))[0].mean(1)

    kinetic = (quanta * is_soft).sum(1) / 4
    potential = mean_potential(1)
    return is_soft.any(1) & (abs(mean_potential(1e6) - potential) < kinetic + ROUNDING * abs(potential))
