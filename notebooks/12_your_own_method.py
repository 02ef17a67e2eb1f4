# %% [markdown]
# # 12. Your own method
#
# **How good is my own network, optimiser or whole method?**
#
# The Deep Ritz method is a loss ([notebook 1](01_penalized_form.ipynb)) and three choices: which functions to try, how
# to descend, and where to sample the integrals. `rl.Penalized` takes each of the three as a plain Python function,
# and with `loss=` the loss too. The
# error bars, flags, plots and files work as before.
#
# We change one choice at a time, on the ground state of the paper's square ([notebook 3](03_square.ipynb)). Then we
# write a whole method, and compare it with six others.

# %% tags=["parameters"]
profile = "standard"  # or "smoke" or "paper"
seed = 0
train = False  # True retrains every run; False trains only those that are not stored
output = ""  # a folder for new runs and figures
device = "cpu"
scheduler = ""  # a Dask scheduler's address

# %% tags=["setup"]
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from IPython.display import Markdown
from torch import nn

import ritzlib as rl
from ritzlib import testbed
from ritzlib.compendium import paper, plots
from ritzlib.compendium.runs import Measure, Solve
from ritzlib.compendium.study import Study
from ritzlib.numerics.soap import Soap
from ritzlib.testbed.rivals.shared import Network, Points, applied

study = Study("12_your_own_method", globals())

# %% [markdown]
# ## A network of your own
#
# `network` is a function from the dimension to a new torch module. The module gets points of shape `(n, d)`, scaled to
# $[-1, 1]$, and returns one value for each. Autograd supplies $\nabla u$.


# %%
class TwoLayers(nn.Module):
    def __init__(self, dim: int, activation: Callable, width: int = 32) -> None:
        super().__init__()
        self.first, self.second, self.last = nn.Linear(dim, width), nn.Linear(width, width), nn.Linear(width, 1)
        self.activation = activation

    def forward(self, y: torch.Tensor) -> torch.Tensor:
        return self.last(self.activation(self.second(self.activation(self.first(y)))))


# %% [markdown]
# Our starting point is this network with tanh, Adam, and independent uniform points. It keeps the library's schedule
# for the penalties and the learning rate, which is not in the paper ([notebook 2](02_training.ipynb#The-training-loop)).
#
# A `callback` sees the estimate after each step; if it returned True, the run would stop. This short run
# ends about 2% off, which is where the library begins to flag a result.

# %%
square = paper.SQUARE
plain = rl.Penalized(
    square.penalty,
    square.eps2,
    network=partial(TwoLayers, activation=torch.tanh),
    optimizer=partial(torch.optim.Adam, lr=0.01),
    sampling="uniform",
    sobol=False,
    steps=study.size(1000, 20),
    points=256,
    boundary_points=256,
    restarts=0,
)
seen = []
result = rl.solve(square.problem, 1, plain, seed, progress=False, callback=lambda step, values: seen.append(values[0]))
print(f"after {len(seen)} steps, the estimate on the training points is {seen[-1]:.1f}")
result

# %% [markdown]
# ## A fair comparison
#
# Every variant gets the same cost: 1000 evaluations of the loss and its gradient, each on 256 interior and 256 boundary
# points. A ranking can turn on the learning rate, so each gets three, with three seeds for each. We keep the rate
# whose median eigenvalue is lowest. That needs no exact answer: a Rayleigh quotient, measured on new points, lies above
# the lowest eigenvalue.
#
# The error is the distance from the exact Robin value, which a perfect minimiser of this loss would return.

# %%
rates, seeds = study.size([0.01, 0.03, 0.1], [0.01]), range(study.size(3, 1))
Trials = dict[float, rl.Penalized]  # one variant, for each value of the setting that we tune


def at_each_rate(optimizer: Callable, **parts: Callable) -> Trials:
    return {rate: replace(plain, optimizer=partial(optimizer, lr=rate), **parts) for rate in rates}


def run_seeds(variants: dict[str, Trials]) -> dict[str, dict[float, list[rl.Result]]]:
    keys = [(name, value, s) for name, trials in variants.items() for value in trials for s in seeds]
    jobs = {f"method_{name}_{value}_{s}": Solve(square.problem, 1, variants[name][value], s) for name, value, s in keys}
    runs = study.runs(jobs)
    return {
        name: {value: [runs[f"method_{name}_{value}_{s}"] for s in seeds] for value in trials}
        for name, trials in variants.items()
    }


# %% tags=["setup"]
robin, found, error = square.robin(1)[0], {}, {}


def percent(runs: list[rl.Result]) -> np.ndarray:
    return np.array([100 * abs(run.eigenvalues[0] / robin - 1) for run in runs])


def compare(choice: str, variants: dict[str, Trials], setting: str = "learning rate") -> plots.Table:
    """Run the variants, and keep their runs in `found` and each one's median error at its best setting in `error`."""
    found[choice], rows = run_seeds(variants), []
    for name, runs in found[choice].items():
        medians = {value: np.median([run.eigenvalues[0] for run in group]) for value, group in runs.items()}
        best = min(medians, key=lambda value: (np.isnan(medians[value]), medians[value]))  # diverged runs are NaN
        error[name] = np.median(percent(runs[best]))
        seconds = np.median([run.record["seconds"] for run in runs[best]])
        rows.append([name, best, error[name], np.sort(percent(runs[best])), f"{seconds:.1f} s"])
    return plots.Table([choice, f"best {setting}", "median error (%)", "each seed", "time"], rows, ".3g")


# %% [markdown]
# ## The activation
#
# The paper chooses ReLU² because its theory needs it. Any activation with a continuous derivative suits the loss.

# %%
activations = {"ReLU2": lambda z: z.relu() ** 2, "tanh": torch.tanh, "sine": torch.sin}
networks = {name: partial(TwoLayers, activation=f) for name, f in activations.items()}
compare("activation", {name: at_each_rate(torch.optim.Adam, network=net) for name, net in networks.items()})

# %% [markdown]
# ## The optimiser
#
# `optimizer` is a function from the parameters to any torch optimiser. SOAP is Adam in a rotated basis that follows the
# gradients' correlations. L-BFGS has a line search in place of a learning rate, and needs a loss that holds still. So
# it runs without the schedule, and stays on each batch for some evaluations; their number is the setting that we tune.


# %%
def l_bfgs(evaluations: int) -> rl.Penalized:
    optimizer = partial(torch.optim.LBFGS, max_iter=evaluations, max_eval=evaluations, line_search_fn="strong_wolfe")
    return replace(plain, optimizer=optimizer, steps=plain.steps // evaluations, schedule=False)


optimisers = {
    "Adam": at_each_rate(torch.optim.Adam),
    "SOAP": at_each_rate(Soap),
    "L-BFGS": {evaluations: l_bfgs(evaluations) for evaluations in study.size([5, 20, 50], [5])},
}
compare("optimiser", optimisers, "learning rate, or evaluations on a batch")

# %% [markdown]
# ## The points
#
# `sampling` is a function from a count and a torch generator to interior points and weights, with
# $\sum_i \text{weight}_i\, f(x_i) \approx \int_\Omega f$. Draw with that generator, so that one seed gives one answer.
# The boundary points stay uniform. We go on with SOAP, and try one random point in each cell of a grid, and a fixed
# Gauss rule.


# %%
def jittered(n: int, generator: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    side = torch.arange(round(n**0.5), device=generator.device).double()
    corners = torch.cartesian_prod(side, side)
    x = (corners + torch.rand(corners.shape, generator=generator, device=generator.device)) / len(side)
    return x, torch.full((len(x),), 1 / len(x))


nodes, weights = map(torch.tensor, np.polynomial.legendre.leggauss(16))
gauss_rule = torch.cartesian_prod(nodes + 1, nodes + 1) / 2, torch.outer(weights, weights).flatten() / 4

samplings = {"uniform": "uniform", "jittered": jittered, "Gauss": lambda n, generator: gauss_rule}
compare("points", {name: at_each_rate(Soap, sampling=sampling) for name, sampling in samplings.items()})

# %% [markdown]
# ## All the runs

# %% tags=["setup"]
fig, axes = plt.subplots(1, len(found), figsize=(10, 3.9), sharey=True)
for ax, (choice, variants) in zip(axes, found.items()):
    for i, (name, runs) in enumerate(variants.items()):
        for j, group in enumerate(runs.values()):
            faces = [plots.COLORS[j] if run.converged else "white" for run in group]
            x = np.full(len(group), i + 0.6 * ((j + 0.5) / len(runs) - 0.5))
            label = None if i else f"setting {j + 1}"
            ax.scatter(x, percent(group), marker=plots.MARKERS[j], c=faces, edgecolors=plots.COLORS[j], label=label)
        ax.hlines(error[name], i - 0.35, i + 0.35, "black", label=None if i else "median at the best setting")
    ax.set(xticks=range(len(variants)), xticklabels=list(variants), xlabel=choice, yscale="log")
axes[0].set_ylabel(r"distance of $\lambda_1$ from Robin (%)")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5)
caption = (
    "Every run's error at equal cost. The tuned setting rises from left to right; a hollow marker is a flagged run."
)
study.figure(fig, "own_parts", caption)

# %% [markdown]
# ## A whole method of your own
#
# Derive from `rl.Method` and write `train`. It returns a torch function from points `(n, d)` to the values `(n, m)` of
# $m \ge k$ functions, in any order and of any size. The library does Rayleigh–Ritz with them on new points.
#
# Ours minimises the trace of $M^{-1}K$, whose gradient is the residual $HU - UM^{-1}K$
# ([notebook 8](08_subspace.ipynb#The-trace-principle)). It borrows a network that vanishes on the walls, random
# points, and `applied`, which gives $U$ and $HU$.


# %%
class Trace(rl.Method):
    def __init__(self, steps: int, rate: float = 0.01) -> None:
        self.steps, self.rate = steps, rate

    def train(self, problem: rl.Problem, k: int, generator: torch.Generator) -> nn.Module:
        points = Points(problem, generator)
        net = Network(problem, width=48, outputs=k, points=points)
        optimizer = torch.optim.Adam(net.parameters(), self.rate)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.steps)
        for _ in range(self.steps):
            x, weights = points.draw(256)
            with torch.no_grad():
                U, HU = applied(problem, net, x)
                inverse = torch.linalg.inv(U.T * weights @ U)
                residuals = HU - U @ inverse @ (U.T * weights @ HU)
            optimizer.zero_grad()
            (weights @ (residuals @ inverse * net(x))).sum().backward()
            optimizer.step()
            schedule.step()
        return net


benchmark = testbed.PROBLEMS["square"]
rl.solve(benchmark.problem, benchmark.k, Trace(steps=study.size(300, 5)), seed)

# %% [markdown]
# The result is a full one, with modes, plots and files. Its bars must hold for any functions, even ones that skip a
# mode or ignore a wall, and no residual shows those faults. So a short run of `Subspace` is the referee. If it finds
# $\lambda'$ with the bar $e'$, then $|\theta - \lambda| \le |\theta - \lambda'| + e'$, and that is the bar of your
# value $\theta$. Functions with kinks, such as ReLU's, are noticed and integrated in the gradient form. Modes that do not
# vanish on a Dirichlet wall are flagged, even if their energy is right.
#
# ## The testbed
#
# `testbed.PROBLEMS` holds problems with reference values, which no method sees. `digits` says how far these are trusted.

# %%
shown = dict(list(testbed.PROBLEMS.items())[: study.size(None, 3)])
plots.Table(["name", "d", "k", "digits", "source"], [[n, b.dim, b.k, b.digits, b.source] for n, b in shown.items()])

# %% [markdown]
# `testbed.compare` runs each method on each problem with each seed, in processes of their own, and returns a pandas table
# with one row a run. A method that raises or overruns gets a row that says so. Finished runs are cached, until you
# change the method's code or settings. In your own work, the `compare` line below is all that you need; the rest stores
# the table with this notebook.


# %%
def compared(seed: int, steps: int, problems: list[str], count: int) -> dict[str, list]:
    with tempfile.TemporaryDirectory() as cache:
        runs = testbed.compare({"Trace": Trace(steps)}, problems, seeds=range(seed, seed + count), cache=cache)
    return runs.to_dict("list")


sizes = dict(steps=1500, problems=["square", "correlated"], count=3), dict(steps=5, problems=["square"], count=1)
job = Measure(compared, study.size(*sizes))
mine = pd.DataFrame(study.runs({"method_trace": job})["method_trace"])
mine.drop(columns=["message", "eigenvalues"])

# %% [markdown]
# ## Four rivals
#
# `testbed.rivals` has **our versions** of four published methods, written from their mathematics. Each class's docstring
# cites its paper and names our departures. Their authors' own code, networks and budgets may do far better. We checked
# the last two losses against their authors' public code. Of the first two papers we could consult only summaries, so
# their details may differ from ours.
#
# | Rival | Loss | Its paper's example |
# |:--|:--|:--|
# | Deep Ritz (E and Yu, 2018) | the Rayleigh quotient, to which we add deflation | the 5-D cube |
# | PINN (Ben-Shaul and others, 2023) | the squared residual, with penalties | four modes of an interval |
# | inverse power (Yang and others, 2023) | one step of inverse iteration | the 5-D cube |
# | NeuralSVD (Ryu and others, 2024) | nested low-rank approximation | the 2-D oscillator; we take six modes |
#
# They share `Trace`'s network, points and optimiser. On all of space, the network's envelope and the points follow the
# Gaussian of least energy. `make rivals` makes the runs below. First each rival gets 50 seconds
# for a small example of its own paper.

# %%
stored = pd.DataFrame(study.read("rivals.json")["rows"])
examples, search, final = (stored[stored.stage == stage] for stage in ("example", "search", "final"))
Markdown(testbed.to_markdown(testbed.summary(examples)))

# %% [markdown]
# Each solves its example to better than 1%. NeuralSVD is the least close; its authors train for 100,000 steps.
#
# On our two problems each then gets 10 seconds, and the same search: three learning rates, and two values of the one
# setting in its loss. The lowest sum of Ritz values wins, which needs no reference. The winner runs with three new seeds.
# `Trace` and our two methods get no search, and a number of steps that takes about as long or less. `Penalized` cannot
# solve the correlated problem, which is on all of $\mathbb R^{10}$.

# %%
everything = pd.concat([mine, final[mine.columns]]).sort_values("problem", ascending=False, kind="stable")
table = testbed.summary(everything)
Markdown(testbed.to_markdown(table))

# %%
caption = "Error against time for every run of seven methods. A hollow marker is a flagged run."
study.figure(testbed.plot(everything), "testbed", caption)

# %% [markdown]
# On the correlated problem every rival did best at the highest rate of the search, so each may gain a little more.
#
# `testbed.to_latex(table)` and `testbed.to_csv(table)` give the same table for a paper.
#
# ## Conclusion
#
# Of the activations the sine is closest, by less than a factor of four. It and tanh do best at the highest rate that we
# tried, so they may gain a little more. SOAP is more than twice as close as Adam. L-BFGS is not ahead of Adam, since it fits each batch's noise. Better
# points gain more than a factor of two again. On a smooth problem in two dimensions a fixed Gauss rule does as well as
# any random one, and with such a rule a classical basis needs no training at all ([notebook 9](09_drums.ipynb)).
#
# This is one mode of one easy problem. In ten dimensions the ranking may differ;
# [notebook 4](04_cube.ipynb#What-each-departure-from-the-paper's-recipe-buys) has an ablation there.
#
# Of the four rivals, inverse power is the closest on both problems. `Subspace` is over ten times closer than each, in
# about the same time or less; on the square that is the work of a classical basis.

# %% tags=["nbval-check-output"]
by_activation = [error[name] for name in activations]
study.check(
    "the sine is closest, within a factor of four", error["sine"] == min(by_activation) > max(by_activation) / 4
)
study.check("SOAP is more than twice as close as Adam", error["SOAP"] < error["Adam"] / 2)
study.check("L-BFGS is not ahead of Adam", error["L-BFGS"] > 0.8 * error["Adam"])
study.check("better points gain over a factor of two", max(error["jittered"], error["Gauss"]) < error["uniform"] / 2)
study.check("the Gauss rule does as well as the jittered grid", error["Gauss"] < 1.5 * error["jittered"])
medians = final.pivot_table("error", "method", "problem", aggfunc="median")
rivals = medians.drop(["Penalized", "Subspace"])
study.check("inverse power is the closest rival", (rivals.idxmin() == "inverse power").all())
study.check("every rival solves its example to 1%", examples.converged.all() and examples.error.max() < 0.01)
study.check("Subspace is over ten times closer than each rival", (medians.loc["Subspace"] < rivals.min() / 10).all())
study.check("every run's bars cover its errors", (everything.coverage == 1).all())
study.finish()

# %% [markdown]
# ## Try this
#
# - Add `"SiLU": nn.functional.silu` to `activations`. Only its nine runs train, and it joins the table and the figure.
# - Add `"ReLU": torch.relu`. The gradient then jumps, and autograd does not see the kinks move. Expect flagged
#   runs, some ten times farther off than the others.
# - In `Trace.train`, write `Soap` for `torch.optim.Adam`. Its six runs train again, and its rows and markers follow.
