"""The eigenpairs that a solve returns."""

import copy
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from ritzlib.numerics import checks
from ritzlib.problem import Problem
from ritzlib.problem.coefficient import Coefficient
from ritzlib.result import file, gaps, integration, legacy, matrix, origin, table
from ritzlib.result.density import Density
from ritzlib.result.doubts import ConvergenceWarning, Doubt
from ritzlib.result.matrix import Matrix, Spectrum
from ritzlib.result.modes import Modes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_SEED = 2**63 - 1


@dataclass(repr=False, eq=False)
class Result:
    """The k lowest eigenpairs, ascending and with multiplicity. It prints as a table.

    Parameters
    ----------
    eigenvalues : ndarray (k,)
    errors : ndarray (k,)
        Estimates of each eigenvalue's absolute distance to the stated problem's. They are not proofs.
    modes : torch.nn.Module
        The trained network. It may hold spare modes beyond k; `eigenfunctions` gives the first k.
    doubts : list of str, default []
        The reasons not to trust the result. Each also has a short name, its ``cause``.
    notes : list of str, default []
        What else a user should know.
    details : dict of ndarray, default {}
        The method's own figures for each mode, such as the parts of the error.
    history : dict of ndarray, default {}
        The estimates in the course of training. `Penalized` gives a column for each network, in the order of training.
    record : dict, default {}
        The settings, seed, versions, hardware and seconds.
    problem : Problem, default None
        The problem that was solved. It holds the user's functions, so neither a file nor a pickle keeps it.

    Examples
    --------
    >>> import ritzlib as rl
    >>> result = rl.solve(rl.Problem(rl.Box([0], [2 * np.pi]), potential=1, boundary="periodic"), k=3)
    >>> result.eigenvalues.round(6), result.converged, result.clusters
    (array([1., 2., 2.]), True, [[0], [1, 2]])
    """

    eigenvalues: np.ndarray
    errors: np.ndarray
    modes: Modes
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: dict[str, np.ndarray] = field(default_factory=dict)
    history: dict[str, np.ndarray] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)
    problem: Problem | None = None

    def __post_init__(self) -> None:
        self.doubts = [Doubt.of(doubt) for doubt in self.doubts]

    @property
    def converged(self) -> bool:
        """Whether there are no `doubts`."""
        return not self.doubts

    @property
    def corrected_eigenvalues(self) -> np.ndarray:
        """The eigenvalues without the boundary penalty's first-order bias."""
        return self.eigenvalues + self.details.get("penalty_bias", 0.0)

    @property
    def residuals(self) -> np.ndarray:
        """The norms ‖Hu − λρu‖ (k,), which say how far each mode is from solving the equation.

        They are NaN where no second derivatives are taken, that is for `Penalized` and for modes with kinks.
        """
        return self.details.get("residuals", np.full(len(self.eigenvalues), np.nan))

    @property
    def clusters(self) -> list[list[int]]:
        """The modes' indices, grouped where neighbouring error bars overlap. Only a group's span is meaningful."""
        return matrix.overlapping(self.eigenvalues, self.errors)

    def eigenfunctions(self, x: ArrayLike) -> np.ndarray:
        """The modes' values (n, k), which are zero outside the domain.

        The modes are orthonormal in ∫ρuv as far as the solver's own integration can tell. Where that used sampled
        points, they are so only to a percent or two.

        Parameters
        ----------
        x : array_like (n, d)
            The points.

        Examples
        --------
        >>> import ritzlib as rl
        >>> rl.solve(rl.Problem(rl.Box([0], [2]))).eigenfunctions([[1.0], [5.0]]).round(6).tolist()
        [[1.0], [0.0]]
        """
        return self.modes.evaluate(self._checked_points(x), len(self.eigenvalues))

    def gradients(self, x: ArrayLike) -> np.ndarray:
        """The modes' gradients (n, k, d), which are zero outside the domain. They have no error bars.

        Parameters
        ----------
        x : array_like (n, d)
            The points. On a wall, the gradient is the limit from inside.

        Examples
        --------
        >>> import ritzlib as rl
        >>> rl.solve(rl.Problem(rl.Box([0], [2]))).gradients([[0.0], [5.0]]).round(4).tolist()  # π/2 and 0
        [[[1.5708]], [[0.0]]]
        """
        return self.modes.gradients(self._checked_points(x), len(self.eigenvalues))

    def matrix(self, f: Any, seed: int = 0) -> Matrix:
        """The elements ∫ρ u_i f u_j, with error bars for the integration and for the modes' own errors.

        Up to three dimensions an adaptive Gauss rule integrates, and above Metropolis walkers do. Either may miss a
        feature of f that is far narrower than the modes. A mode's error is about the square root of its eigenvalue's,
        so the bars are wider than the eigenvalues'. Within one of the `clusters`, only sums over the whole cluster
        have meaning, and a warning says so.

        Parameters
        ----------
        f : float or callable
            A number, or a function from points (n, d) to values (n,), written with torch or NumPy. It is called only
            inside the domain.
        seed : int, default 0
            For the walkers.

        Returns
        -------
        Matrix
            The named tuple ``(values, errors)`` of arrays (k, k). Its ``notes`` repeat any warnings.

        Examples
        --------
        >>> import ritzlib as rl
        >>> result = rl.solve(rl.Problem(rl.Space(1), lambda x: x[:, 0] ** 2), k=3)
        >>> values, errors = result.matrix(lambda x: x[:, 0] ** 2)
        >>> values.diagonal().round(6), bool(errors.max() < 1e-3)
        (array([0.5, 1.5, 2.5]), True)
        """
        observable, seed = Coefficient("f", f), checks.integer("seed", seed, 0, MAX_SEED)
        observable.confined_to = self.modes.domain
        density, spectrum = self._density(), self._spectrum()
        elements, doubts = matrix.elements(density, observable, spectrum, seed)
        elements.notes = (*self._warn_of(doubts), *spectrum.notes())
        for note in spectrum.notes():
            warnings.warn(note, stacklevel=2)
        return elements

    def sample(self, n: int, mode: int = 0, seed: int = 0) -> np.ndarray:
        """Points (n, d) of the domain that are drawn from the density ρu² of one mode, nearly independently.

        Parameters
        ----------
        n : int
            How many.
        mode : int, default 0
            The mode's index.
        seed : int, default 0
            One seed gives one answer.

        Examples
        --------
        >>> import ritzlib as rl
        >>> x = rl.solve(rl.Problem(rl.Space(1), lambda x: x[:, 0] ** 2), k=2).sample(10000, mode=1)
        >>> x.shape, round(float(x.var()), 1)
        ((10000, 1), 1.5)
        """
        n, seed = checks.integer("n", n), checks.integer("seed", seed, 0, MAX_SEED)
        mode = checks.integer("mode", mode, 0, len(self.eigenvalues) - 1)
        x, doubts = integration.sample(self._density([mode]), n, seed)
        self._warn_of(doubts)
        return self.modes.domain.nearest(torch.from_numpy(x)).numpy()

    def plot_marginals(self, modes: ArrayLike | None = None, axes: ArrayLike | None = None) -> "Figure":
        """A figure of the densities ρu² along single axes, with all other axes integrated out.

        Parameters
        ----------
        modes : int or list of int, default None
            The modes' indices, from 0. None draws the first four.
        axes : int or list of int, default None
            The axes' indices, from 0. None draws the first twelve.

        Examples
        --------
        >>> import ritzlib as rl
        >>> figure = rl.solve(rl.Problem(rl.Box([0, 0], [1, 2])), k=2).plot_marginals()
        >>> [ax.get_xlabel() for ax in figure.axes]
        ['$x_{1}$', '$x_{2}$']
        """
        from ritzlib.result import plots

        which = plots.checked_indices("modes", modes, len(self.eigenvalues), plots.DEFAULT_CURVES)
        along = plots.checked_indices("axes", axes, self.modes.domain.dim)
        points = integration.weighted_points(self._density(which), plots.MARGINAL_POINTS)
        self._warn_of(points.doubts)
        return plots.marginals(points, {j: self.eigenvalues[j] for j in which}, along)

    def plot(
        self, modes: ArrayLike | None = None, axes: tuple[int, int] | None = None, through: ArrayLike | None = None
    ) -> "Figure":
        """A figure of the modes: curves, heat maps or, above two dimensions, slices.

        Parameters
        ----------
        modes : int or list of int, default None
            The modes' indices, from 0. None draws the first twelve.
        axes : (int, int), default None
            The axes of a slice. None takes two that show the mode's nodes.
        through : array_like (d,), default None
            A point on the slice. None takes the mode's peak, or a point nearer to a node if that shows both signs.

        Examples
        --------
        >>> import ritzlib as rl
        >>> len(rl.solve(rl.Problem(rl.Box([0], [1])), k=3).plot([0, 2]).axes)
        2
        """
        from ritzlib.result import plots  # only those who plot wait for matplotlib

        return plots.modes(self.modes, self.eigenvalues, modes, axes, through)

    def plot_spectrum(self) -> "Figure":
        """A figure of the eigenvalues with their error bars.

        Examples
        --------
        >>> import ritzlib as rl
        >>> rl.solve(rl.Problem(rl.Box([0], [1])), k=3).plot_spectrum().axes[0].get_ylabel()
        'eigenvalue'
        """
        from ritzlib.result import plots

        return plots.spectrum(self.eigenvalues, self.errors, self.converged)

    def plot_training(self) -> "Figure":
        """A figure of the estimates in the course of training.

        Examples
        --------
        >>> import ritzlib as rl
        >>> rl.solve(rl.Problem(rl.Box([0], [1]))).plot_training().axes[0].get_ylabel()
        'eigenvalue estimate'
        """
        from ritzlib.result import plots

        return plots.training(self.history, self.eigenvalues)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one NumPy .npz archive. It holds neither pickle nor code; `load` has an example.

        Parameters
        ----------
        path : str or path
            Used exactly, with no suffix added. A save that fails leaves the old file whole.
        """
        file.write(path, vars(self))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"problem": None}

    def __copy__(self) -> "Result":
        return replace(self)

    def __deepcopy__(self, memo: dict) -> "Result":
        return Result(**copy.deepcopy(vars(self), memo))

    def _checked_points(self, x: ArrayLike) -> np.ndarray:
        points, dim = checks.array("x", x), self.modes.domain.dim
        if points.ndim != 2 or points.shape[1] != dim:
            raise ValueError(f"x must have shape (n, {dim}), got {points.shape}")
        return points

    def _density(self, columns: list[int] | None = None) -> Density:
        """ρ Σu_j² over these modes, or over all."""
        problem = self.problem or origin.problem_from_constants(self.modes.domain, self.record)
        return Density(self.modes, columns or list(range(len(self.eigenvalues))), problem.confined())

    def _spectrum(self) -> Spectrum:
        """The eigenvalues with the spare ones. If those show no gap above the last mode, rough estimates follow."""
        details, zeros = self.details, np.zeros(len(self.errors))
        bias, training = details.get("penalty_bias", zeros), details.get("training_error", zeros)
        spares = details.get("spare_eigenvalues", zeros[:0])
        next_bar = details.get("next_bar")
        if next_bar is None:
            next_bar = legacy.next_bar(self.eigenvalues, spares, self.notes)
        spectrum = Spectrum(self.eigenvalues, self.errors, bias, training, spares, float(next_bar))
        if spectrum.has_gap or not np.isfinite(self.errors).all():
            return spectrum
        estimates = self.record.get("beyond", [])  # which older files hold
        if not estimates and (self.problem or self.record.get("diffusion")):
            estimates = gaps.eigenvalues_beyond(self._density(self.clusters[0]), np.r_[self.eigenvalues, spares])
        return replace(spectrum, beyond=np.r_[spares, estimates])

    def _warn_of(self, doubts: list[Doubt]) -> list[str]:
        """Warn of the result's own doubts and of these, at the user's line. Returns the warnings."""
        messages = [*(f"NOT CONVERGED: {doubt}" for doubt in self.doubts), *doubts]
        if messages:
            warnings.warn("; ".join(messages), ConvergenceWarning, stacklevel=3)
        return messages

    def __repr__(self) -> str:
        return self._table().as_text()

    def _repr_html_(self) -> str:
        return self._table().as_html()

    def _table(self) -> table.Table:
        columns = table.columns(
            self.eigenvalues, self.errors, self.corrected_eigenvalues, self.residuals, self.clusters
        )
        return table.Table(columns, table.status(self.eigenvalues, self.errors, self.doubts) + self.notes)


def load(path: str | os.PathLike[str], problem: Problem | None = None, network: Callable | None = None) -> Result:
    """Read a result that `Result.save` wrote, in this release or an earlier one. A damaged file is refused.

    Parameters
    ----------
    path : str or path
    problem : Problem, default None
        The problem that was solved. `Result.matrix`, `sample` and `plot_marginals` need it unless the file knows ρ to
        be a constant, and a `Region`'s modes need it for their walls. One that is evidently another is refused.
    network : callable, default None
        The ``network`` that was given to `Penalized`, or the function that a `Method` trained, since a file holds no
        code. Without it, such a result has its numbers but no eigenfunctions.

    Examples
    --------
    >>> import tempfile
    >>> import ritzlib as rl
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     rl.solve(rl.Problem(rl.Box([0], [np.pi])), k=2).save(f"{folder}/string.npz")
    ...     load(f"{folder}/string.npz").eigenvalues.round(6)
    array([1., 4.])
    """
    if problem is None:
        return Result(**file.read(path, network))
    if not isinstance(problem, Problem):
        raise TypeError(f"problem must be a Problem, got {problem!r}")
    result = Result(**file.read(path, network, problem.domain), problem=problem)
    differences = origin.problem_differences(problem, result.record)
    if differences:
        raise ValueError(f"problem is not that of path {str(path)!r}: they differ in {', '.join(differences)}")
    return result
