"""The class that a user's method derives from."""

import time
from collections.abc import Callable

import torch
from torch import Tensor

from ritzlib.numerics.control import Control
from ritzlib.numerics.tensors import seeded
from ritzlib.own.estimate import estimate_eigenvalues
from ritzlib.own.modes import GivenModes
from ritzlib.problem import Problem
from ritzlib.result import Result
from ritzlib.subspace import Subspace


class Method:
    """Derive from this and write `train`. Then `solve` does Rayleigh–Ritz with your functions, on new points.

    No residual shows that a function has skipped a mode or ignores a wall. So a short solve by `Subspace` is the
    referee: each error bar is the distance from the referee's eigenvalue plus the referee's own bar. The eigenvalues
    and the modes are yours alone. A subclass may set the attributes below.

    Attributes
    ----------
    referee : Subspace
        No bar is smaller than its bar. Above three dimensions it takes 10 to 30 seconds.
    accepted : float
        The largest bar of a converged result, relative to the spectrum's scale.
    evaluation_points : int
        The number of new points.

    Examples
    --------
    >>> import torch
    >>> import ritzlib as rl
    >>> class Polynomials(rl.Method):
    ...     def train(self, problem, k, generator):
    ...         return lambda x: x * (1 - x) * x ** torch.arange(6)
    >>> result = rl.solve(rl.Problem(rl.Box([0], [1])), 2, Polynomials())
    >>> result.eigenvalues.round(2), result.converged
    (array([ 9.87, 39.48]), True)
    """

    referee = Subspace(steps=300, evaluation_points=2**16)
    accepted = 1e-2
    evaluation_points = 2**16

    def train(self, problem: Problem, k: int, generator: torch.Generator) -> Callable[[Tensor], Tensor]:
        """A torch function from points (n, d) to the values (n, m) of m ≥ k trial functions.

        They need not be orthogonal, normalised or in order. The function gets float64 points on the generator's
        device, or float32 ones if it fails on those, and is differentiated by autograd. Torch's global generator is
        seeded too, so `nn.Linear` starts alike for one seed. On `Particles` with `statistics`, `solve` adds the values
        at all the exchanged points, with signs for fermions, so only that part of your functions counts.
        """
        raise NotImplementedError(f"{type(self).__name__} must define train(self, problem, k, generator)")

    def solve(self, problem: Problem, k: int, control: Control, start: Result | None = None) -> Result:
        """Train, and estimate the errors. Call `ritzlib.solve`, which makes the `control` and keeps a record."""
        for name, given in (("start", start), ("checkpoint", control.checkpoint), ("callback", control.callback)):
            if given is not None:
                raise ValueError(f"{name} cannot be used with a Method, whose training loop is your own")
        seed, device = control.generator.initial_seed(), control.generator.device
        started = time.perf_counter()
        reference = self._reference_solve(problem, k, control)  # first, since it may refuse the problem
        reference_seconds = time.perf_counter() - started

        control.progress.begin(f"{type(self).__name__}.train")
        with seeded(seed, device=device):
            function = self.train(problem, k, control.generator)

        control.progress.begin("Rayleigh–Ritz and the error bars")
        modes = GivenModes.of(function, k, reference.modes, device)
        result = estimate_eigenvalues(problem.confined(), modes, reference, self.evaluation_points, self.accepted, seed)
        result.record["bar_seconds"] = reference_seconds + result.record.get("bar_seconds", 0)
        return result

    def _reference_solve(self, problem: Problem, k: int, control: Control) -> Result:
        """The referee's result. It draws from a generator of its own, and leaves the user's untouched."""
        generator = torch.Generator(control.generator.device).manual_seed(control.generator.initial_seed())
        own_control = Control(generator, control.progress, k=k)
        reference = self.referee.solve(problem, k, own_control)
        if own_control.interrupted:
            raise KeyboardInterrupt
        reference.modes.cpu()
        return reference
