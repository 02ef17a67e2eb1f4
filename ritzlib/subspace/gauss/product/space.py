"""One round of the adaptive loop for piecewise polynomials: solve, estimate, mark and refine."""

from dataclasses import dataclass, replace

import numpy as np

from ritzlib.result import Doubt
from ritzlib.subspace.estimate import Estimate
from ritzlib.subspace.gauss.advice import place
from ritzlib.subspace.gauss.loop import Budget, Settings
from ritzlib.subspace.gauss.product import report
from ritzlib.subspace.gauss.product.discrete import DiscreteProblem
from ritzlib.subspace.gauss.product.eigensolver import NUMBERS_PER_BUDGET, guard_count, lowest_pairs
from ritzlib.subspace.gauss.product.errors import Indicators, estimate_errors, measure_indicators
from ritzlib.subspace.gauss.product.marking import ITERATION_SHARE, Marking, mark
from ritzlib.subspace.gauss.product.mesh import Mesh
from ritzlib.subspace.gauss.product.preconditioners import low_potential
from ritzlib.subspace.gauss.product.scan import Scan
from ritzlib.subspace.gauss.quadrature import along_each
from ritzlib.subspace.locate.scaling import ScaledProblem

# These keep a solve within 2 GB, and a factorisation within the time that Ctrl-C may take.
MOST_UNKNOWNS = {1: 4000, 2: 13 * 10**4, 3: 4 * 10**5}  # by dimension
MOST_NUMBERS = 5 * 10**6  # unknowns × functions
BEST_REDUCTION = 1e-4  # a round seldom leaves less than this share of the last one's error
ITERATION_AIM = ITERATION_SHARE / 5  # of the allowed error, so that the share is met even if that shrinks
SPARE_TOLERANCE = 0.02  # the iteration error allowed in a spare λ_j, as a share of λ_j − λ_k


@dataclass(kw_only=True)
class ProductEstimate(Estimate):
    """An estimate, with what the next round takes from it."""

    discrete: DiscreteProblem
    functions: np.ndarray  # (m, n₁, …, n_d) the modes' unknowns
    marking: Marking
    work: float  # that it cost


@dataclass(frozen=True)
class ProductSpace:
    """Piecewise polynomials on a `mesh`. `earlier` is the last round's estimate."""

    mesh: Mesh
    settings: Settings
    earlier: ProductEstimate | None = None

    @classmethod
    def first(cls, problem: ScaledProblem, settings: Settings) -> "ProductSpace":
        """The coarsest space with two unknowns for each function that the iteration carries."""
        return cls(Mesh.coarsest(problem, 2 * (settings.count + guard_count(settings.count))), settings)

    @property
    def size(self) -> int:
        return int(self.mesh.unknowns().prod())

    def solve(self, budget: Budget) -> ProductEstimate:
        count, before = self.settings.count, budget.left
        discrete = self.mesh.discretise()
        pairs = lowest_pairs(discrete, count, self._start(discrete), self._iteration_tolerance, budget)

        scan = self._scan(discrete, pairs.values)
        indicators = measure_indicators(scan, pairs)
        values, parts = estimate_errors(discrete, pairs, indicators)
        budget.left -= (scan.points + discrete.dim * discrete.weights.size * count) / NUMBERS_PER_BUDGET

        order = values.argsort(kind="stable")  # the scan's corrections may swap the members of a cluster
        functions = pairs.functions[order]
        indicators = Indicators(*(field[..., order] for field in indicators))
        parts = {name: part[order] for name, part in parts.items()}
        plain = Estimate(report.to_modes(discrete, functions), values[order], parts, indicators.residuals, scan.points)

        decreases = (np.inf if self.earlier is None else self.earlier.values) - plain.values
        marking = mark(self.mesh, self.settings, plain, indicators, scan, decreases)
        work = before - budget.left
        estimate = ProductEstimate(**vars(plain), discrete=discrete, functions=functions, marking=marking, work=work)
        self._explain(estimate, indicators, budget)
        return estimate

    def is_converged(self, estimate: Estimate) -> bool:
        assert isinstance(estimate, ProductEstimate)
        iteration_is_done = (estimate.parts["iteration"] <= ITERATION_SHARE * estimate.marking.allowed).all()
        return estimate.marking.is_empty() and bool(iteration_is_done)

    def refined(self, estimate: Estimate, budget: Budget) -> "ProductSpace | None":
        """Move the marked ends, and split the marked slabs or, if that costs too much, the more urgent ones."""
        assert isinstance(estimate, ProductEstimate)
        marking = estimate.marking
        for slabs in marking.choices():
            if not self._obstacle(slabs, estimate, budget):
                mesh = self.mesh.split(slabs, marking.probes).grown(marking.ends, marking.well_to_include)
                return replace(self, mesh=mesh, earlier=estimate)
        return None

    def _obstacle(self, slabs: np.ndarray, estimate: ProductEstimate, budget: Budget) -> str:
        """If these slabs cannot all be split, why, and what the user can do."""
        count, width = self.settings.count, self.settings.width
        unknowns = self.mesh.unknowns(slabs)
        if unknowns.prod() > min(MOST_UNKNOWNS[self.mesh.dim], MOST_NUMBERS / (count + guard_count(count))):
            return "finer cells do not fit in memory"
        if unknowns.max() > width or estimate.work * unknowns.prod() / self.size > budget.left:
            return f"width = {width} allows no more cells or time, so raise it"
        return ""

    def _start(self, discrete: DiscreteProblem) -> np.ndarray | None:
        """The last round's modes, interpolated in this space."""
        if self.earlier is None:
            return None
        onto = [old.interpolation(new.points) for old, new in zip(self.earlier.discrete.axes, discrete.axes)]
        return along_each(onto, self.earlier.functions)

    def _iteration_tolerance(self, values: np.ndarray) -> np.ndarray:
        """What the iteration may leave of each of its values: about the least error that this round can hope for."""
        k = self.settings.k
        wanted = np.full(k, BEST_REDUCTION * (values[self.settings.count - 1] - values[0]))
        if self.earlier is not None:
            hoped_for = np.minimum(wanted, BEST_REDUCTION * self.earlier.errors[:k])
            wanted = np.maximum(hoped_for, ITERATION_AIM * self.earlier.marking.allowed[:k])
        return np.r_[wanted, np.maximum(wanted[-1], SPARE_TOLERANCE * (values[k:] - values[k - 1]))]

    def _scan(self, discrete: DiscreteProblem, values: np.ndarray) -> Scan:
        """V's quadrature errors are scaled by the spread, or against the level's height in the well if that is more."""
        level = min(values[self.settings.k - 1], self.mesh.threshold)
        height = level - low_potential(discrete.coefficients.V, discrete.weights)
        return Scan(discrete, level, energy_scale=max(np.ptp(values), height) or abs(level))

    def _explain(self, estimate: ProductEstimate, indicators: Indicators, budget: Budget) -> None:
        """Give the estimate its advice, and the warnings that no bar expresses: why a lower mode may be missing."""
        marking, k = estimate.marking, self.settings.k
        obstacle = self._obstacle(marking.choices()[-1], estimate, budget)
        estimate.advice = report.advice(estimate.largest_part(k), estimate.discrete, indicators, k, obstacle)
        if marking.missed_well is not None:
            message = f"a mode may live near {place(self.mesh.problem, marking.missed_well)}, where none was sought"
            estimate.doubts.append(Doubt("missing mode", message))
        if indicators.underflow_mass[:k].max() > self.settings.tol:
            message = "a mode may live where the weight is under 1e-247 of its peak, which floats cannot carry"
            estimate.doubts.append(Doubt("underflow", f"{message}; solve that part apart"))
        if marking.may_hide_a_mode:
            message = f"the cells are still too coarse to rule out a lower mode; {estimate.advice}"
            estimate.doubts.append(Doubt("missing mode", message))
        if self.mesh.walls.without_effect.any():
            estimate.notes.append("A vanishes on a wall, so its condition has no effect: the modes only stay bounded")
