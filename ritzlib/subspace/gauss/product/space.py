"""The trial space of products of piecewise polynomials: solve in it, estimate the error, and split cells."""

from dataclasses import dataclass, replace

import numpy as np

from ritzlib.subspace.estimate import Estimate
from ritzlib.subspace.gauss.loop import Budget, Goal
from ritzlib.subspace.gauss.product import report
from ritzlib.subspace.gauss.product.assessment import Assessment, assess
from ritzlib.subspace.gauss.product.discrete import Discrete
from ritzlib.subspace.gauss.product.eigensolver import guards, low_level, lowest_pairs
from ritzlib.subspace.gauss.product.forms import transform
from ritzlib.subspace.gauss.product.mesh import Mesh
from ritzlib.subspace.gauss.product.plan import FOR_ITERATION, Plan, make_plan
from ritzlib.subspace.gauss.product.scan import Misses
from ritzlib.subspace.locate.scaling import ScaledProblem

# These keep a solve within 2 GB, and a factorisation within the time that Ctrl-C may take.
MOST_UNKNOWNS = {1: 4000, 2: 13 * 10**4, 3: 4 * 10**5}
MOST_NUMBERS = 5 * 10**6  # in one block of functions
POINT_WORK = 2e-7  # measured: of a point of the scan, or of judging one mode at one node along one axis
ONE_ROUND = 1e-4  # a round seldom leaves less than this share of the last one's error
SPARE_SLACK = 0.02  # of a spare mode's height above the k-th: the iteration may leave that much
BURIED = (
    "a mode may live where the weight is under 1e-247 of its peak, which floats cannot carry; solve that part apart"
)


@dataclass(kw_only=True)
class ProductEstimate(Estimate):
    """An estimate, with what the next round takes from it."""

    discrete: Discrete
    functions: np.ndarray  # (m, n₁, …, n_d) the modes' unknowns
    plan: Plan
    work: float  # that it cost


@dataclass(frozen=True)
class ProductSpace:
    """Piecewise polynomials on a `mesh`, with at most `width` on an axis. `earlier` is the last round's estimate."""

    mesh: Mesh
    goal: Goal
    width: int
    earlier: ProductEstimate | None = None

    @classmethod
    def first(cls, standard: ScaledProblem, goal: Goal, width: int) -> "ProductSpace":
        return cls(Mesh.coarsest(standard, 2 * (goal.count + guards(goal.count))), goal, width)

    @property
    def size(self) -> int:
        return self.mesh.size([0] * len(self.mesh.breaks))

    def solve(self, budget: Budget) -> ProductEstimate:
        before, discrete = budget.left, self.mesh.discretised()
        pairs = lowest_pairs(discrete, self.goal.count, self._start(discrete), self._tolerance, budget)
        misses = self._scan(discrete, pairs.values)
        found = assess(misses, pairs, artificial=~self.mesh.walls.reached(self.mesh.ends))
        budget.left -= POINT_WORK * (misses.points + discrete.dim * discrete.weights.size * self.goal.count)

        order = found.values.argsort(kind="stable")  # the scan may swap the members of a cluster
        found, functions = found.reordered(order), pairs.functions[order]
        plain = Estimate(report.modes(discrete, functions), found.values, found.parts, found.residuals, misses.points)
        falls = (np.inf if self.earlier is None else self.earlier.values) - found.values
        plan = make_plan(self.mesh, self.goal, plain, found, misses, falls)
        work = before - budget.left
        estimate = ProductEstimate(**vars(plain), discrete=discrete, functions=functions, plan=plan, work=work)
        self._explain(estimate, found, budget)
        return estimate

    def is_enough(self, estimate: Estimate) -> bool:
        assert isinstance(estimate, ProductEstimate)
        has_settled = (estimate.parts["iteration"] <= FOR_ITERATION * estimate.plan.allowed).all()
        return estimate.plan.is_empty() and bool(has_settled)

    def refined(self, estimate: Estimate, budget: Budget) -> "ProductSpace | None":
        """Follow the plan; or, if that costs too much, the more urgent part of it."""
        assert isinstance(estimate, ProductEstimate)
        plan = estimate.plan
        for chosen in plan.choices():
            if not self._obstacle(chosen, estimate, budget):
                mesh = self.mesh.split(chosen, plan.through).grown(plan.ends, plan.beyond)
                return replace(self, mesh=mesh, earlier=estimate)
        return None

    def _obstacle(self, chosen: list[np.ndarray], estimate: ProductEstimate, budget: Budget) -> str:
        """If the `chosen` cells cannot all be split, why, and what the user can do."""
        more = [int(cells.sum()) for cells in chosen]
        shape, size = self.mesh.shape(more), self.mesh.size(more)
        if size > min(MOST_UNKNOWNS[len(shape)], MOST_NUMBERS / (self.goal.count + guards(self.goal.count))):
            return "finer cells do not fit in memory"
        if max(shape) > self.width or estimate.work * size / self.size > budget.left:
            return f"width = {self.width} allows no more cells or time, so raise it"
        return ""

    def _start(self, discrete: Discrete) -> np.ndarray | None:
        """The last round's modes, in this space."""
        if self.earlier is None:
            return None
        onto = [old.at(new.points) for old, new in zip(self.earlier.discrete.axes, discrete.axes)]
        return transform(onto, self.earlier.functions)

    def _tolerance(self, values: np.ndarray) -> np.ndarray:
        """What the iteration may leave of each of its values: well below the error that this round can hope for."""
        k = self.goal.k
        wanted = np.full(k, ONE_ROUND * (values[self.goal.count - 1] - values[0]))
        if self.earlier is not None:
            hoped_for = np.minimum(wanted, ONE_ROUND * self.earlier.errors[:k])
            wanted = np.maximum(hoped_for, FOR_ITERATION / 5 * self.earlier.plan.allowed[:k])
        return np.r_[wanted, np.maximum(wanted[-1], SPARE_SLACK * (values[k:] - values[k - 1]))]

    def _scan(self, discrete: Discrete, values: np.ndarray) -> Misses:
        """A feature's height is measured against the spread, or against the modes' height in their well."""
        level = min(values[self.goal.k - 1], self.mesh.threshold)
        height = level - low_level(discrete.coefficients.V, discrete.weights)
        return Misses(discrete, level, scale=max(np.ptp(values), height) or abs(level))

    def _explain(self, estimate: ProductEstimate, found: Assessment, budget: Budget) -> None:
        """Give the estimate its advice, and the doubts that no bar can show: why a lower mode may be missing."""
        discrete, k = estimate.discrete, self.goal.k
        obstacle = self._obstacle(estimate.plan.choices()[-1], estimate, budget)
        estimate.advice = report.advice(estimate.largest_part(k), discrete, found, k, obstacle)
        if (hidden := estimate.plan.hidden) is not None:
            estimate.doubts.append(f"a mode may live near x = {report.place(discrete, hidden)}, where none was sought")
        if found.buried[:k].max() > self.goal.tol:
            estimate.doubts.append(BURIED)
        if estimate.plan.is_coarse:
            estimate.doubts.append(f"the cells are still too coarse to rule out a lower mode; {estimate.advice}")
        if self.mesh.walls.without_effect.any():
            estimate.notes.append("A vanishes on a wall, so its condition has no effect: the modes only stay bounded")
