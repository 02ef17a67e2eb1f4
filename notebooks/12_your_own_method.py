# %% [markdown]
# # 12. Your own method
#
# **How good is my own network, optimiser, loss or whole method?**
#
# We want the lowest eigenvalues of $H = -\Delta + w$, where $w$ is the potential. The Deep Ritz method
# ([notebook 1](01_penalized_form.ipynb)) makes four choices: which functions to try, how to descend, where to sample the
# integrals, and which loss to minimise. `rl.Penalized` takes each of the four as a plain Python function. The error
# bars, plots and files work as before, and a result that the library does not trust is still *flagged*: its `converged`
# is False, and it says why.
#
# We change one choice at a time, on the *ground state*, or lowest mode, of the paper's square
# ([notebook 3](03_square.ipynb)). Then we write a whole method, and compare it with four published ones, with our two,
# and with a network that is not trained at all.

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
# $[-1, 1]$, and returns one value $u(x)$ for each. Autograd, torch's automatic differentiation, supplies $\nabla u$.
# The *activation* is the nonlinear function between two layers.


# %%
class TwoLayers(nn.Module):
    def __init__(self, dim: int, activation: Callable, width: int = 32) -> None:
        super().__init__()
        self.first, self.second, self.last = nn.Linear(dim, width), nn.Linear(width, width), nn.Linear(width, 1)
        self.activation = activation

    def forward(self, y: torch.Tensor) -> torch.Tensor:
        return self.last(self.activation(self.second(self.activation(self.first(y)))))


# %% [markdown]
# Our starting point is this network with tanh, independent uniform points, and Adam: gradient descent that scales each
# weight's step by the recent size of its gradient. The *learning rate* sets the steps' length. We keep the library's
# *schedule*, which changes that rate and the penalties during training, and is not in the paper
# ([notebook 2](02_training.ipynb#The-training-loop)).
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
# Every variant gets the same cost: 1000 evaluations of the loss and its gradient, each on a *batch* of 256 interior and
# 256 boundary points. A ranking can turn on the learning rate, so each variant gets three rates, with three random seeds
# for each. We keep the rate whose median eigenvalue is lowest. That needs no exact answer. The eigenvalue is the
# *Rayleigh quotient* $a(u,u)/\|u\|^2$, where $a(u,u) = \int |\nabla u|^2 + wu^2 + \varepsilon_1 \int_{\partial\Omega} u^2$
# is the energy with its penalty on the wall $\partial\Omega$, and no function has a quotient below the lowest eigenvalue.
#
# The penalty turns the condition $u = 0$ into the *Robin* condition $\partial_n u + \varepsilon_1 u = 0$. Our error is
# the distance from the exact Robin eigenvalue, which a perfect minimiser would return.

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
robin, found, tuned, error = square.robin(1)[0], {}, {}, {}


def percent(runs: list[rl.Result]) -> np.ndarray:
    return np.array([100 * abs(run.eigenvalues[0] / robin - 1) for run in runs])


def compare(choice: str, variants: dict[str, Trials], setting: str = "learning rate") -> plots.Table:
    """Run the variants, and keep their runs in `found` and each one's median error at its best setting in `error`."""
    found[choice], tuned[choice], rows = run_seeds(variants), setting, []
    for name, runs in found[choice].items():
        medians = {value: np.median([run.eigenvalues[0] for run in group]) for value, group in runs.items()}
        best = min(medians, key=lambda value: (np.isnan(medians[value]), medians[value]))  # diverged runs are NaN
        error[name] = np.median(percent(runs[best]))
        rows.append([name, best, error[name], np.sort(percent(runs[best]))])
    return plots.Table([choice, f"best {setting}", "median error (%)", "each seed"], rows, ".3g")


# %% [markdown]
# ## The activation
#
# The paper chooses ReLU², $\max(z, 0)^2$, because its theory needs it. Any activation with a continuous derivative suits the loss.

# %%
activations = {"ReLU2": lambda z: z.relu() ** 2, "tanh": torch.tanh, "sine": torch.sin}
networks = {name: partial(TwoLayers, activation=f) for name, f in activations.items()}
compare("activation", {name: at_each_rate(torch.optim.Adam, network=net) for name, net in networks.items()})

# %% [markdown]
# ## The optimiser
#
# `optimizer` is a function from the parameters to any torch optimiser. SOAP is Adam in a rotated basis that follows the
# gradients' correlations. L-BFGS estimates the loss's curvature from its last steps. It has no learning rate, but
# searches along each direction for a good step, and so needs a loss that holds still. Therefore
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
compare("optimiser", optimisers, "learning rate (L-BFGS: evaluations)")

# %% [markdown]
# ## The points
#
# `sampling` is a function from a count and a torch generator to interior points and weights, with
# $\sum_i \text{weight}_i\, f(x_i) \approx \int_\Omega f$. Draw with that generator, so that one seed gives one answer.
# The boundary points stay uniform. We go on with SOAP, and try a *jittered* grid, with one random point in each cell,
# and a *Gauss rule*, whose fixed points and weights integrate polynomials of high degree exactly.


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
# ## The loss
#
# `loss` is a function of four arguments: the energy $a(u,u)$, the squared norm $\|u\|^2$, the *overlaps*
# $\langle u, \xi_i \rangle$ with the earlier modes $\xi_i$, each of unit norm, and the penalty $\varepsilon_2$. The paper's
# loss holds the norm near one with a penalty. The Rayleigh quotient needs no such term, since it ignores the size of $u$:
#
# $$L(u) = \frac{a(u,u) + \varepsilon_2 \sum_i \langle u, \xi_i \rangle^2}{\|u\|^2} .$$
#
# The sum is *deflation*: it lifts the eigenvalues of the modes already found by $\varepsilon_2$, so that the next mode
# becomes the lowest. For the ground state the sum is empty. We go on with SOAP and the jittered grid.


# %%
def quotient(energy: torch.Tensor, norm: torch.Tensor, overlaps: torch.Tensor, eps2: float) -> torch.Tensor:
    return (energy + eps2 * overlaps.square().sum()) / norm


losses = {
    "paper": at_each_rate(Soap, sampling=jittered),
    "quotient": at_each_rate(Soap, sampling=jittered, loss=quotient),
}
compare("loss", losses)

# %% [markdown]
# ## All the runs

# %% tags=["setup"]
fig, axes = plt.subplots(2, 2, figsize=(9, 6.6), sharey=True)
for ax, (choice, variants) in zip(axes.flat, found.items()):
    ticks = {}
    for i, (name, runs) in enumerate(variants.items()):
        for j, (value, group) in enumerate(runs.items()):
            x = i + 0.84 * ((j + 0.5) / len(runs) - 0.5)
            faces = [plots.COLORS[0] if run.converged else "white" for run in group]
            ax.scatter([x] * len(group), percent(group), c=faces, edgecolors=plots.COLORS[0])
            ticks[x] = value
        ax.hlines(error[name], i - 0.4, i + 0.4, "black")
    ax.set(xticks=list(ticks), xticklabels=ticks.values(), xlabel=tuned[choice], yscale="log")
    ax.tick_params("x", labelsize=9.5)
    names = ax.secondary_xaxis("top")
    names.set_ticks(range(len(variants)), variants)
    ax.set_title(choice, fontweight="bold")
fig.supylabel(r"distance of $\lambda_1$ from the Robin value (%)", fontsize=11)
caption = (
    "Every run's error at equal cost, with three seeds for each setting. "
    "A line is the median at a variant's best setting, and a hollow marker is a flagged run."
)
study.figure(fig, "own_parts", caption)

# %% [markdown]
# ## A whole method of your own
#
# A method that finds $k$ modes at once does not fit `loss=`, which trains one network after another. For that, derive
# from `rl.Method` and write `train`. It returns a torch function from points `(n, d)` to the values `(n, m)` of
# $m \ge k$ *trial functions* $U = (u_1, \dots, u_m)$, in any order and of any size. On new points the library then forms
#
# $$M_{ij} = \int u_i u_j, \qquad K_{ij} = \int u_i\, Hu_j ,$$
#
# and solves $Kc = \theta Mc$. This is the *Rayleigh–Ritz* method. The vectors $c$ give the best combinations of the
# trial functions, and the *Ritz values* $\theta_1 \le \theta_2 \le \dots$ lie above the eigenvalues.
#
# Our example minimises the sum of $k$ Ritz values, which is the trace of $M^{-1}K$. Its gradient is $2RM^{-1}$, where the
# *residual* $R = HU - UM^{-1}K$ is the part of $HU$ that no combination of the $u_i$ gives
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
# mode or ignore a wall, and no residual shows those faults. So a short run of our own solver, `Subspace`
# ([notebook 8](08_subspace.ipynb)), gives a second opinion; the library calls it the *referee*. If it finds
# $\lambda'$ with the bar $e'$, then $|\theta - \lambda| \le |\theta - \lambda'| + e'$, and that is the bar of your
# value $\theta$. A function whose gradient jumps, as with the activation ReLU, $\max(z, 0)$, has no $Hu$. The library
# notices that, and takes $K_{ij} = \int \nabla u_i \cdot \nabla u_j + w u_i u_j$. Modes that do not vanish on a wall where
# they should are flagged, even if their energy is right.
#
# ## The testbed
#
# `testbed.PROBLEMS` holds problems with reference values, which no method sees. `d` is the dimension, `k` the number
# of eigenvalues, and `digits` says how far these are trusted.

# %%
shown = dict(list(testbed.PROBLEMS.items())[: study.size(None, 3)])
plots.Table(["name", "d", "k", "digits", "source"], [[n, b.dim, b.k, b.digits, b.source] for n, b in shown.items()])

# %% [markdown]
# We use two of them. The *square* is the paper's, now with $k = 3$. The *correlated* problem is a ground state on all of
# $\mathbb R^{10}$. Its potential is made so that the eigenvalue is 10 and the eigenfunction is $e^{-S}$, with
#
# $$S = \tfrac12 \|x\|^2 + \tfrac12 \sum_{i=1}^{10} \log\cosh(x_i - x_{i+1}), \qquad x_{11} = x_1 .$$
#
# The sum ties each coordinate to its neighbours, so that along no axes is this a product of functions of one variable.
#
# `testbed.compare` runs each method on each problem with each seed, in processes of their own, and returns a pandas table
# with one row a run. These are its main columns:
#
# | Column | Meaning |
# |:--|:--|
# | `error`, `bar` | The largest of the $k$ errors, and of the $k$ error bars, over the largest reference value |
# | `coverage` | The share of the $k$ errors that lie within their bars; 1 if all the bars hold |
# | `functions` | The number of trial functions |
# | `seconds` | All that a method needs to reach its eigenvalues, Rayleigh–Ritz included. Work that serves only the error bars, such as the referee's, is left out. `Subspace` needs its bars to know when to stop, so all its time counts |
#
# A method that raises or overruns gets a row that says so. Finished runs are cached, until you
# change the method's code or settings. In your own work, the `compare` line below is all that you need; the rest stores
# the table with this notebook. `testbed.summary` gathers the seeds.


# %%
def compared(seed: int, steps: int, problems: list[str], count: int) -> dict[str, list]:
    with tempfile.TemporaryDirectory() as cache:
        runs = testbed.compare({"Trace": Trace(steps)}, problems, seeds=range(seed, seed + count), cache=cache)
    return runs.to_dict("list")


sizes = dict(steps=1500, problems=["square", "correlated"], count=3), dict(steps=5, problems=["square"], count=1)
job = Measure(compared, study.size(*sizes))
mine = pd.DataFrame(study.runs({"method_trace": job})["method_trace"])
columns = ["problem", "method", "functions", "median error", "worst error", "coverage", "median seconds"]
Markdown(testbed.to_markdown(testbed.summary(mine)[columns]))

# %% [markdown]
# ## A baseline without training
#
# How much of such a result is due to training? Rayleigh–Ritz itself fits $m$ coefficients for each mode, and does so
# exactly. To see what that alone achieves, we give it *random features*: the functions $\tanh(b_j \cdot x + c_j)$, with
# the random $b_j$ and $c_j$ of a new torch layer, never trained. They take the same factor as `Trace`'s network. On the
# square that vanishes on the walls, and on all of space it is the Gaussian $e^{-\beta\|x\|^2}$ of least Rayleigh quotient.
# Torch's weights are small, so that the features are nearly linear and much alike. We also try *steep* ones, with the
# weights multiplied by four.


# %%
class Untrained(rl.Method):
    def __init__(self, count: int | None = None, gain: float = 1) -> None:
        self.count, self.gain = count, gain  # a count of None is k

    def train(self, problem: rl.Problem, k: int, generator: torch.Generator) -> Callable:
        factor = Network(problem, width=8, outputs=1, points=Points(problem, generator)).factor
        layer = nn.Linear(problem.domain.dim, self.count or k, device=generator.device).double()
        return lambda x: factor(x) * (self.gain * layer(x)).tanh()


def baselines(seed: int, problems: list[str], count: int) -> dict[str, list]:
    methods = {"k untrained": Untrained(), "100 untrained": Untrained(100), "100 untrained, steep": Untrained(100, 4)}
    with tempfile.TemporaryDirectory() as cache:
        return testbed.compare(methods, problems, seeds=range(seed, seed + count), cache=cache).to_dict("list")


job = Measure(baselines, {name: job.arguments[name] for name in ("problems", "count")})
untrained = pd.DataFrame(study.runs({"method_untrained": job})["method_untrained"])
Markdown(testbed.to_markdown(testbed.summary(untrained)[columns]))

# %% [markdown]
# On the square, going from $k$ features to 100 lowers the error over a hundredfold, with no loss and no optimiser, and
# steep features gain over tenfold again. So a small error need not come from a good loss.
# **Compare losses at an equal number of trial functions, with Rayleigh–Ritz timed, and on a
# problem where untrained features fail.** The correlated problem is one: 100 features stay over 1% off.
#
# ## Four rivals
#
# `testbed.rivals` has **our versions** of four published methods, written from their mathematics. Each class's docstring
# cites its paper and names our departures. Their authors' own code, networks and budgets may do far better. We checked
# the last two losses against their authors' public code. Of the first two papers we could consult only summaries, so
# their details may differ from ours.
#
# | Rival | What it minimises | Its paper's example |
# |:--|:--|:--|
# | Deep Ritz (E and Yu, 2018) | The Rayleigh quotient. We add deflation, for one mode after another | the 5-D cube |
# | PINN, a physics-informed neural network (Ben-Shaul and others, 2023) | The equation's squared error, $\Vert Hu - \lambda u\Vert^2$, with penalties on the norms, the overlaps and high $\lambda$ | four modes of an interval |
# | inverse power (Yang and others, 2023) | The distance between $Hu$ and the last step's $u$, both normalised. That imitates $u \leftarrow H^{-1}u$, which damps the higher modes | the 5-D cube |
# | NeuralSVD (Ryu and others, 2024) | The distance of $1 - H/c$, for a large constant $c$, from $\sum_i u_i \langle u_i, \cdot\,\rangle$. The best such sum of $k$ terms holds the lowest modes | six modes of the 2-D oscillator, $w = \Vert x\Vert^2$ |
#
# Like `Trace`, each returns $k$ functions, and they share its network, points and optimiser. On all of space the points
# follow the network's Gaussian factor. `make rivals` makes the runs below. First each rival gets 50 seconds
# of training for a small example of its own paper.

# %%
stored = pd.DataFrame(study.read("rivals.json")["rows"])
examples, search, final = (stored[stored.stage == stage] for stage in ("example", "search", "final"))
Markdown(testbed.to_markdown(testbed.summary(examples)[columns]))

# %% [markdown]
# Each solves its example to better than 1%. NeuralSVD is the least close; its authors train for 100,000 steps.
#
# On our two problems each then trains for 10 seconds, after the same search: three learning rates, and two values of the
# one setting in its loss. The lowest sum of Ritz values wins, which needs no reference. The winner runs with three new
# seeds. `Trace` and our two methods get no search, and a number of steps that takes about as long or less. `Penalized`
# needs walls, so it cannot solve the correlated problem.

# %%
everything = pd.concat([untrained, mine, final], ignore_index=True)[untrained.columns]
table = testbed.summary(everything.sort_values("problem", ascending=False, kind="stable"))
Markdown(testbed.to_markdown(table[columns]))

# %% [markdown]
# The baselines, `Trace` and the rest were timed apart, so their seconds also differ by the machine and its load.

# %% tags=["setup"]
medians = everything.pivot_table("error", "method", "problem", aggfunc="median")
order = list(medians.sort_values("square").index)
titles = {"square": "the square: d = 2, k = 3", "correlated": "the correlated problem: d = 10, k = 1"}
fig, axes = plt.subplots(1, 2, figsize=(9, 4.4), sharey=True)
for ax, (problem, title) in zip(axes, titles.items()):
    for method, runs in everything[everything.problem == problem].groupby("method"):
        color = plots.COLORS[method in untrained.method.values]
        faces = [color if converged else "white" for converged in runs.converged]
        ax.scatter(runs.error, [order.index(method)] * len(runs), 45, faces, edgecolors=color, zorder=3)
    ax.axvline(medians.loc[untrained.method, problem].min(), color=plots.COLORS[1], ls="--")
    ax.set(title=title, xscale="log", xlabel="relative error", yticks=range(len(order)), yticklabels=order)
    ax.grid(axis="y", color="0.9")
fig.suptitle("100 steep untrained features beat the rivals on the square, but not in ten dimensions")
caption = (
    "Each method's error with three seeds; left is better. The dashed line is the best median without training, "
    "and a hollow marker is a flagged run."
)
study.figure(fig, "testbed", caption)

# %% [markdown]
# On the correlated problem every rival did best at the highest rate of the search, so each may gain a little more.
#
# `testbed.to_latex(table)` and `testbed.to_csv(table)` give the same table for a paper, and `testbed.plot(everything)`
# draws each run's error against its time.
#
# ## Conclusion
#
# Of the activations the sine is closest, by less than a factor of four. It and tanh do best at the highest rate that we
# tried, so they may gain a little more. SOAP is more than twice as close as Adam. L-BFGS is not ahead of Adam, since it
# fits each batch's noise. Better points gain more than a factor of two again. On a smooth problem in two dimensions a
# fixed Gauss rule does as well as any random one, and with such a rule a classical basis needs no training at all
# ([notebook 9](09_drums.ipynb)). The Rayleigh quotient ends closer than the paper's loss.
#
# This is one mode of one easy problem. In ten dimensions the ranking may differ;
# [notebook 4](04_cube.ipynb#What-each-departure-from-the-paper's-recipe-buys) changes one choice at a time there.
#
# Of the four rivals, inverse power is the closest on both problems. `Subspace` is over ten times closer than each, in
# about the same time or less; on the square that is the work of a classical basis.
#
# On the square, 100 steep untrained features are closer than all four rivals. The number of functions matters
# more there than the choice among the four losses. On the correlated problem every trained method beats the untrained
# features, so that is the better test of a loss.

# %% tags=["nbval-check-output"]
by_activation = [error[name] for name in activations]
study.check(
    "the sine is closest, within a factor of four", error["sine"] == min(by_activation) > max(by_activation) / 4
)
study.check("SOAP is more than twice as close as Adam", error["SOAP"] < error["Adam"] / 2)
study.check("L-BFGS is not ahead of Adam", error["L-BFGS"] > 0.8 * error["Adam"])
study.check("better points gain over a factor of two", max(error["jittered"], error["Gauss"]) < error["uniform"] / 2)
study.check("the Gauss rule does as well as the jittered grid", error["Gauss"] < 1.5 * error["jittered"])
study.check("the Rayleigh quotient ends closer than the paper's loss", error["quotient"] < error["paper"])
rivals = medians.loc[examples.method.unique()]
study.check("inverse power is the closest rival", (rivals.idxmin() == "inverse power").all())
study.check("every rival solves its example to 1%", examples.converged.all() and examples.error.max() < 0.01)
study.check("Subspace is over ten times closer than each rival", (medians.loc["Subspace"] < rivals.min() / 10).all())
few, many, steep = (medians.loc[name] for name in untrained.method.unique())
study.check("on the square, 100 steep untrained features beat every rival", steep.square < rivals.square.min())
study.check("steepness gains over tenfold there", steep.square < many.square / 10)
study.check(
    "there 100 features gain over a hundredfold on k, and more than the best rival on the worst",
    few.square / many.square > max(100, rivals.square.max() / rivals.square.min()),
)
study.check(
    "on the correlated problem they are over 1% off, and behind every trained method",
    min(many.correlated, steep.correlated) > max(0.01, medians.correlated.drop(untrained.method).max()),
)
study.check("every run's bars cover its errors", (everything.coverage == 1).all())
study.finish()

# %% [markdown]
# ## Try this
#
# - Add `"SiLU": nn.functional.silu` to `activations`. Only its nine runs train, and it joins the table and the figure.
# - Add `"ReLU": torch.relu`. The gradient then jumps, and autograd does not see the kinks move. Expect flagged
#   runs, some ten times farther off than the others.
# - In `Trace.train`, write `Soap` for `torch.optim.Adam`. Its six runs train again, and its rows and markers follow.
