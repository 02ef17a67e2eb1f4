# %% [markdown]
# # 3. The unit square: figures 1 to 5
#
# **How do the two penalties, the width and the number of samples affect the eigenvalues?**
#
# The paper studies this on $-\Delta u + (w(x_1) + w(x_2))\,u = \lambda u$ in $[0,1]^2$. The potential separates, so
# exact eigenvalues come from one-dimensional solves. There are two exact spectra to keep apart. The **Dirichlet** one
# answers the stated problem. The **Robin** one, for $\partial_n u + \varepsilon_1 u = 0$, is what a perfect minimiser
# of the penalised loss would return ([notebook 1](01_penalized_form.ipynb)). Training is judged against the second.
#
# Most of our runs use the library's CPU recipe ([notebook 2](02_training.ipynb#The-training-loop)), and are far smaller
# than the published ones. Five more use the published recipe at the published size.
# [The overview](00_overview.ipynb#What-we-could-read) says where the published values come from.

# %% tags=["parameters"]
profile = "standard"  # or "smoke" or "paper"
seed = 0
train = False  # True retrains every run; False trains only those that are not stored
output = ""  # a folder for new runs and figures
device = "cpu"
scheduler = ""  # a Dask scheduler's address
train_published = False  # True retrains the runs of the published size, which takes hours

# %% tags=["setup"]
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import torch
from matplotlib import ticker

import ritzlib as rl
from ritzlib.compendium import exact, paper, plots
from ritzlib.compendium.study import Study

study = Study("03_square", globals())
published = study.read("published.json")

# %% [markdown]
# ## Which problem do the figures show?
#
# The text states $w(t) = e^{-\pi t}$. The figures draw the true eigenvalues as dashed lines, and those lines belong to
# $w(t) = e^{2-t^2}$. The lines of the width panel belong to that potential in three dimensions.

# %%
printed = replace(paper.SQUARE, potential="exp(−πt)", as_printed=True)
lines = [
    ["lines of figures 1 and 2", published["square_lines"]],
    ["exact, exp(−πt), d = 2", printed.spectrum(2)],
    ["exact, exp(2−t²), d = 2", paper.SQUARE.spectrum(2)],
    ["lines of the width panel", published["width_lines"]],
    ["exact, exp(2−t²), d = 3", replace(paper.SQUARE, dim=3).spectrum(2)],
]
plots.Table(["", "λ₁, λ₂"], lines)

# %% [markdown]
# The plotted points also sit lower than the stated $\varepsilon_1$ allows. If the boundary and interior sums are plain
# means, without the measures $|\partial\Omega|$ and $|\Omega|$, the penalty in effect is
# $\varepsilon_1|\Omega|/|\partial\Omega| = \varepsilon_1/2d$. That value fits:

# %%
readings = [
    [int(eps1), values, paper.SQUARE.spectrum(3, int(eps1) / 4), paper.SQUARE.spectrum(3, int(eps1))]
    for eps1, values in published["eps1"].items()
]
plots.Table(["ε₁", "published", "Robin with ε₁/4", "Robin with ε₁"], readings)

# %% [markdown]
# We call this reading **as plotted** and redraw the figures with it. It is our inference. One run follows the text,
# **as printed**.
#
# ## The runs
#
# Each study varies one setting of the baseline. Change a list, and its runs, tables and figures follow.

# %%
square = replace(paper.SQUARE, eps1=1000, eps2=200)  # the baseline
seeds = [0, 1, 2, 3, 4]
boundary_penalties = [10, 100, 500, 1000, 10000]
constraint_penalties = [10, 62, 125, 200]
widths = [5, 10, 20, 50, 100]
pool_sizes = [1000, 5000, 10000, 50000, 100000]

# %%
cube = replace(square, dim=3)
small = {} if profile == "paper" else {"steps": 1200, "points": 512}


def pooled(n: int) -> dict[str, object]:
    return {"pool": (n, 3 * n // 10), **(small or {"points": n, "boundary_points": 3 * n // 10})}


studies = {
    "seed": {s: square.run(profile, seed=s) for s in seeds},
    "width": {width: cube.run(profile, width=width, **small) for width in widths},
    "pool": {n: square.run(profile, **pooled(n)) for n in pool_sizes},
    "eps1": {eps1: replace(square, eps1=eps1).run(profile) for eps1 in boundary_penalties},
    "eps2": {eps2: replace(square, eps2=eps2).run(profile) for eps2 in constraint_penalties},
}
jobs = {f"square_{name}_{value}": job for name in studies for value, job in studies[name].items()}
jobs["square_fresh"] = square.run(profile, sampling="uniform", sobol=False, **small)
jobs["square_as_printed"] = printed.run(profile)
runs = study.runs(jobs)
by = {name: {value: runs[f"square_{name}_{value}"] for value in sorted(studies[name])} for name in studies}
baseline = by["seed"][seeds[0]]
plots.Table(*paper.sizes_table({"baseline": (square, baseline)}))

# %% [markdown]
# The baseline for each seed, and the run as printed:

# %%
cases = [(f"seed {seed + s}", square, run) for s, run in by["seed"].items()]
cases.append(("as printed", printed, runs["square_as_printed"]))
plots.Table(
    ["run", "λ₁, λ₂, λ₃", "error bars", "from Robin (%)", "corrected, from Dirichlet (%)"],
    [[name, run.eigenvalues, run.errors.round(2), *np.round(case.percent_errors(run), 3)] for name, case, run in cases],
    digits=".5g",
)

# %% [markdown]
# ## The published recipe, at the published size
#
# Where our recipe and the paper disagree, the recipe itself may be the cause. So we also train as the paper does: width
# 100, Adam at 0.001, a random start, no schedule, and 10,000 steps for each network on 10,000 + 3,000 independent
# uniform points. We do so for the baseline and for the three settings at which the published runs fail. The paper does
# not say how its weights start; ours are normal, and small in the blocks and the output.
#
# At $N = 1000$ we try both readings of "sample size": fresh points at each step, and one fixed sample. Each run has
# seed 0, and `make published` redoes them.

# %%
few = {"points": 1000, "boundary_points": 300}
full_size = {
    "baseline": (paper.SQUARE, {}),
    "eps2_62": (replace(paper.SQUARE, eps2=62), {}),
    "width_5": (replace(paper.SQUARE, dim=3), {"width": 5}),
    "fresh_1000": (paper.SQUARE, few),
    "pool_1000": (paper.SQUARE, few | {"pool": (1000, 300)}),
}
slow = {f"published_{name}": case.run("paper", seed=-seed, **sizes) for name, (case, sizes) in full_size.items()}
runs |= study.runs(slow, train=train_published)
faithful = {name: runs[f"published_{name}"] for name in full_size}


def in_order(run: rl.Result, values: np.ndarray) -> np.ndarray:
    """A run's values in the order in which its networks were trained."""
    return values[np.argsort(run.details["network"])]


rows = []
for name, run in faithful.items():
    values, norms = in_order(run, run.eigenvalues), in_order(run, run.details["norms"])
    rows.append([name, values, full_size[name][0].robin(2), norms, run.converged])
plots.Table(["run", "λ of networks 1, 2, 3", "exact Robin λ₁, λ₂", "‖ξ‖²", "converged"], rows)

# %% tags=["nbval-check-output"]
study.verify(jobs | study.size(slow, {}), runs)

# %% [markdown]
# ## Figure 1: the boundary penalty
#
# Our points lie on the Robin curves, and so do the published ones. The distance to the dashed lines is the penalty's
# bias, which no amount of training removes. In all the figures a hollow marker is a run that the library flags, and
# the published values and recipe are drawn only beside the paper's own baseline.


# %% tags=["setup"]
def draw_values(ax: plt.Axes, ours: dict[int, rl.Result], theirs: dict[str, list], recipe: dict[int, str]) -> None:
    """Each network's eigenvalue against a setting, with the published values and the published recipe's runs."""
    for j, (marker, shift) in enumerate(zip(plots.MARKERS, (1, 0.93, 1.07))):
        y, color = [in_order(run, run.eigenvalues)[j] for run in ours.values()], plots.COLORS[j]
        faces = [color if run.converged else "white" for run in ours.values()]
        ax.scatter(shift * np.array(list(ours)), y, marker=marker, facecolors=faces, edgecolors=color, zorder=3)
        ax.plot([], [], marker, color=color, label=f"our recipe, network {j + 1}")
    if square == paper.SQUARE:
        points = [(int(setting), value) for setting, values in theirs.items() for value in values]
        if points:
            ax.plot(*zip(*points), "kx", markersize=5, zorder=4, label="published")
        for setting, name in recipe.items():
            draw_beside(ax, 1.22 * setting, faithful[name], "D", "published recipe and size")
    ax.set(xscale="log", ylabel="eigenvalue")
    ax.set_xticks(list(ours), map(str, ours))
    ax.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)


def log_scale(ax: plt.Axes) -> None:
    ax.set_yscale("log")
    ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(ticker.NullFormatter())


def draw_beside(ax: plt.Axes, x: float, run: rl.Result, marker: str, label: str) -> None:
    color = plots.COLORS[3]
    ax.plot([x] * 3, run.eigenvalues, marker, color=color, mfc=color if run.converged else "none", zorder=3)
    if label not in ax.get_legend_handles_labels()[1]:
        ax.plot([], [], marker, color=color, label=label)


# %%
fig, ax = plt.subplots()
draw_values(ax, by["eps1"], published["eps1"], {1000: "baseline"})
grid = np.geomspace(0.8 * min(boundary_penalties), 1.2 * max(boundary_penalties), 25)
curves = ax.plot(grid, [replace(square, eps1=eps1).robin(2) for eps1 in grid], "k:", linewidth=1)
curves[0].set_label("exact Robin")
plots.levels(ax, square.spectrum(), "exact Dirichlet")
ax.set(xlabel=r"boundary penalty $\varepsilon_1$", title="Figure 1")
fig.legend(loc="outside lower center", ncols=3)
study.figure(
    fig, "fig1_boundary_penalty", "The eigenvalues follow the Robin curves up to the Dirichlet values as ε₁ grows."
)

# %% [markdown]
# ## Figure 2: the constraint penalty
#
# The $k$-th minimiser has $\|\xi_k\|^2 = 1 - \lambda_k/\varepsilon_2$. For $\varepsilon_2 < \lambda_k$ it is the zero
# function, whose Rayleigh quotient means nothing; the library flags such a run.

# %%
fig, ax = plt.subplots()
draw_values(ax, by["eps2"], {}, {62: "eps2_62", 200: "baseline"})
plots.levels(ax, square.spectrum(), "exact Dirichlet")
plots.levels(ax, square.robin(), "exact Robin", ":")
log_scale(ax)
ax.set(xlabel=r"constraint penalty $\varepsilon_2$", title="Figure 2")
fig.legend(loc="outside lower center", ncols=3)
study.figure(fig, "fig2_constraint_penalty", "The eigenvalues against ε₂. Below an eigenvalue, its network must fail.")

# %%
rows = []
for eps2, run in by["eps2"].items():
    theirs = published["eps2"].get(str(eps2)) if square == paper.SQUARE else None
    rows.append(
        [eps2, theirs, run.eigenvalues, run.details["norms"], (1 - square.robin() / eps2).clip(0), run.converged]
    )
plots.Table(["ε₂", "published", "our λ", "our ‖ξ‖²", "theory's ‖ξ‖²", "converged"], rows, digits=".3g")

# %% [markdown]
# At $\varepsilon_2 = 62$ the published second network falls back onto the first mode. The loss does not predict that:
# $\lambda_2$ is just below 62, so the minimiser is the true second mode with a small norm, and our recipe finds it. But
# with the published recipe our second and third networks fail too, though in another way: they never leave the zero
# function. Zero is a saddle of the loss, and its one way down has a curvature proportional to
# $\varepsilon_2 - \lambda_2$, which is here about 2. So the failure at 62 belongs to the training, and not to the loss.
#
# ## Figures 3 and 4: the eigenfunctions

# %%
t = np.linspace(0, 1, 81)
x = np.stack(np.meshgrid(t, t), -1).reshape(-1, 2)
w = paper.POTENTIALS[square.potential]


def heat_map(ax: plt.Axes, values: np.ndarray, title: str) -> None:
    top = abs(values).max()
    image = ax.imshow(values.reshape(81, 81), origin="lower", extent=(0, 1, 0, 1), vmin=-top, vmax=top)
    ax.set(title=title, xlabel="$x_1$", ylabel="$x_2$", xticks=[0, 1], yticks=[0, 1])
    ax.label_outer()
    plt.colorbar(image, shrink=0.8, ticks=[-top, 0, top], format="%.2g")


fig, axes = plt.subplots(1, 3, figsize=(9, 2.9))
for j, values in enumerate(exact.box_modes(square.problem.domain, 3, w)[1](x).T):
    heat_map(axes[j], values, f"exact $u_{j + 1}$")
fig.suptitle("Figure 3")
study.figure(fig, "fig3_true_modes", "The three lowest exact modes: one bump, and two with a nodal line.")

# %% [markdown]
# Figure 4 shows our recipe's minimisers as trained, not normalised, so read the colour bars.

# %%
fig, axes = plt.subplots(3, len(by["eps2"]), figsize=(2.9 * len(by["eps2"]), 7), squeeze=False)
for column, (eps2, run) in zip(axes.T, by["eps2"].items()):
    for j, values in enumerate(run.modes.minimisers(torch.from_numpy(x)).detach().numpy().T):
        heat_map(column[j], values, f"$\\xi_{j + 1}$, $\\varepsilon_2 = {eps2}$")
fig.suptitle("Figure 4")
study.figure(fig, "fig4_learned_modes", "The three learned functions (rows) for each ε₂ (columns).")

# %% [markdown]
# The second and third learned modes need not look like those of figure 3. Since $\lambda_2 = \lambda_3$, every
# combination of $u_2$ and $u_3$ is an eigenfunction. The fair measure is the distance to that whole eigenspace.

# %%
learned, true = baseline.eigenfunctions(x), exact.box_modes(square.problem.domain, 3, w, square.penalty)[1](x)
distances = [paper.project(learned[:, j], true[:, space])[1] for j, space in enumerate(([0], [1, 2], [1, 2]))]
plots.Table(["", "ξ₁", "ξ₂", "ξ₃"], [["relative L² distance to the Robin eigenspace", *distances]], ".1e")

# %% [markdown]
# ## Figure 5: width and sample size
#
# The width panel is in three dimensions, as plotted. In the sample-size panel each step draws its batch from one
# fixed pool of $N$ interior and $0.3N$ boundary points. The controls draw fresh uniform points at every step. All our
# eigenvalues are measured on new points; the grey marks show what the pool itself reported at the end of training.


# %%
def on_its_pool(run: rl.Result) -> np.ndarray:
    return run.history["eigenvalues"][-10:].mean(0)


fig, (left, right) = plt.subplots(1, 2, figsize=(11, 5.2))
draw_values(left, by["width"], published["width"], {5: "width_5"})
draw_values(right, by["pool"], published["samples"], {1000: "pool_1000"})
pools = dict(by["pool"])
if square == paper.SQUARE:
    pools[1220] = faithful["pool_1000"]
    draw_beside(right, 1550, faithful["fresh_1000"], "P", "the same, fresh points")
reported = np.ravel([on_its_pool(run) for run in pools.values()])
right.plot(np.repeat(list(pools), 3), reported, "_", color="grey", markersize=14, label="on the pool itself")
right.plot([2 * max(pool_sizes)] * 3, runs["square_fresh"].eigenvalues, "k*", ms=9, label="our recipe, fresh points")

for ax, case in ((left, cube), (right, square)):
    plots.levels(ax, case.spectrum(), "exact Dirichlet")
    plots.levels(ax, case.robin(), "exact Robin", ":")
    log_scale(ax)
left.set(xlabel="width", title="Figure 5a (d = 3)")
right.set(xlabel="pool size $N$", title="Figure 5b")
right.set_xticks(list(by["pool"]), [f"{n / 1000:g}k" for n in by["pool"]])
fig.legend(*right.get_legend_handles_labels(), loc="outside lower center", ncols=4)
study.figure(
    fig, "fig5_width_and_samples", "The eigenvalues against the network's width, and against the sample's size."
)

# %% [markdown]
# At width 5 the published recipe collapses, as the paper reports, while ours ends over ten times closer, by how much
# depending on the seed. So such a network can hold the modes roughly, and the collapse belongs to the training.
#
# A network can fit a small pool better than the true eigenfunction does. The pool then reports too low a value, and new
# points too high a one. The published values at $N = 1000$ lie far *below* the truth. The published recipe gives such
# values only on one fixed sample, scored on itself. With fresh points its first two networks are right, and its third
# stays at zero.
#
# ## Conclusion
#
# The method finds the three eigenvalues, with the published recipe and with ours. What is left is the bias of the
# boundary penalty, which falls as $\varepsilon_1$ grows. The figures show another potential and a weaker penalty than
# the text states. The constraint penalty must exceed the eigenvalue, and the published recipe needs a margin beyond
# that. Its failures at $\varepsilon_2 = 62$ and at width 5 recur in our runs of it. Our recipe avoids the first,
# and softens the second. A small fixed sample gives wrong values, and ones that are too low if it also scores them.


# %% tags=["nbval-check-output"]
def worst(case: paper.Experiment, run: rl.Result | None) -> float:
    """The largest distance from the Robin values, in percent. NaN stands for a run that is not in the lists."""
    return np.nan if run is None else abs(case.percent_errors(run)[0]).max()


ours, theirs = max(worst(square, run) for run in by["seed"].values()), worst(paper.SQUARE, faithful["baseline"])
study.claim(
    "The method finds λ₁, λ₂, λ₃ on the square",
    "30.8, 60.0, 60.0",
    f"within {theirs:.2f}% of the Robin values with the published recipe and size; {ours:.2f}% for {len(seeds)} seeds of ours",
    "holds",
    max(ours, theirs) < 0.3 and max(distances) < 0.02 and all(run.converged for run in by["seed"].values()),
    section="The published recipe, at the published size",
)
eps1_error = max(worst(replace(square, eps1=eps1), run) for eps1, run in by["eps1"].items())
study.claim(
    "The eigenvalues approach the true ones as ε₁ grows",
    "figure 1",
    f"within {eps1_error:.2f}% of the Robin curves at every ε₁",
    "holds",
    eps1_error < 0.3,
    section="Figure 1: the boundary penalty",
)

# %% tags=["nbval-check-output"]
misfit = [max(abs(row[column] - row[1]).max() for row in readings) for column in (2, 3)]
study.claim(
    "The 2-D figures show the potential and the ε₁ of the text",
    "exp(−πt), ε₁",
    f"they fit exp(2−t²) and ε₁/4 to {misfit[0]:.1f}; with ε₁ they are off by {misfit[1]:.0f}",
    "does not hold",
    misfit[0] < 1 and misfit[1] > 10 and abs(paper.SQUARE.spectrum(2) - published["square_lines"]).max() < 0.1,
    section="Which problem do the figures show?",
)
study.check("the run as printed finds its own Robin values", worst(printed, runs["square_as_printed"]) < 0.3)
at_62, stuck = (
    worst(square, by["eps2"].get(62)),
    in_order(faithful["eps2_62"], faithful["eps2_62"].details["norms"])[1:],
)
study.claim(
    "Too small an ε₂ fails",
    "fails at 10 and at 62",
    f"fails at 10; at 62 the published recipe fails too, and ours is within {at_62:.2f}%",
    "holds; at 62 it is the training that fails, not the loss",
    10 in by["eps2"] and not by["eps2"][10].converged and at_62 < 1 and stuck.max() < 1e-3,
    section="Figure 2: the constraint penalty",
)

# %% tags=["nbval-check-output"]
narrow, wide = (worst(cube, by["width"].get(width)) for width in (5, 100))
collapsed, collapse = faithful["width_5"].eigenvalues, worst(replace(paper.SQUARE, dim=3), faithful["width_5"])
study.claim(
    "Narrow networks fail",
    "about 870 at width 5",
    f"at width 5 the published recipe gives {collapsed[0]:.0f} to {collapsed[-1]:.0f}; ours is {narrow:.1f}% off, "
    f"and {wide:.2f}% at width 100",
    "holds; far milder with our recipe",
    wide < narrow < collapse / 10 and collapse > 100,
    section="Figure 5: width and sample size",
)
few_points, many_points = (worst(square, by["pool"].get(n)) for n in (1000, 100000))
own_score, fresh = np.sort(on_its_pool(faithful["pool_1000"])), faithful["fresh_1000"].eigenvalues[:2]
study.claim(
    "More samples give better eigenvalues",
    "25.2, 34.4, 41.7 at N = 1000",
    f"on a fixed N = 1000 the published recipe scores itself at {', '.join(f'{value:.1f}' for value in own_score)}; "
    f"ours is {few_points:.1f}% off there, and {many_points:.2f}% at N = 100,000",
    "holds for a fixed sample",
    few_points > 2 * max(many_points, worst(square, runs["square_fresh"]))
    and (own_score[:2] < 0.8 * paper.SQUARE.robin(2)).all()
    and abs(fresh / paper.SQUARE.robin(2) - 1).max() < 0.01,
    section="Figure 5: width and sample size",
)
study.finish()

# %% [markdown]
# ## Try this
#
# - Add 40 to `boundary_penalties`. One run trains, in about half a minute, and lands on the Robin curves of figure 1.
# - Add 45 to `constraint_penalties`. That lies between $\lambda_1$ and $\lambda_2$, so the first network succeeds and the
#   other two collapse. The run is flagged, and figure 4 gains a column that shows it.
