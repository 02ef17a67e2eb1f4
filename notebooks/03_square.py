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
# bias, which no amount of training removes. Since $\lambda_2 = \lambda_3$, the markers of the second and third networks
# coincide.
#
# Figures 1, 2 and 5 share their markers. Circles are our recipe, diamonds are our runs of the published recipe, and
# crosses are the values that the paper shows. A hollow marker is a run that the library flags as not to be trusted.
# Diamonds and crosses are drawn only while the baseline is the paper's own.


# %% tags=["setup"]
OURS = {"label": "our recipe", "marker": "o", "s": 45, "edgecolors": plots.COLORS[0], "zorder": 4}
RECIPE = {"label": "published recipe, run by us", "marker": "D", "s": 95, "edgecolors": plots.COLORS[4], "zorder": 3}
PUBLISHED = {"label": "published values", "marker": "x", "s": 30, "color": "black", "linewidths": 1, "zorder": 5}


def draw_runs(ax: plt.Axes, runs: dict[int, rl.Result], heights: list[float], style: dict) -> None:
    """A marker for each run, at its setting and at one of the `heights`."""
    faces = [style["edgecolors"] if run.converged else "none" for run in runs.values()]
    ax.scatter(list(runs), heights, facecolors=faces, **style)


def draw_network(ax: plt.Axes, j: int, ours: dict[int, rl.Result], recipe: dict[int, rl.Result]) -> None:
    """The eigenvalue of network j against a setting, with our recipe and with the published one."""
    draw_runs(ax, ours, [in_order(run, run.eigenvalues)[j] for run in ours.values()], OURS)
    if square == paper.SQUARE:
        draw_runs(ax, recipe, [in_order(run, run.eigenvalues)[j] for run in recipe.values()], RECIPE)


# %% tags=["setup"]
def settings_axis(ax: plt.Axes, label: str, values: list[int]) -> None:
    ax.set(xscale="log", xlabel=label)
    ax.set_xticks(values, [f"{value / 1000:g}k" if value >= 1000 else str(value) for value in values])
    ax.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)


def legend_below(fig: plt.Figure, columns: int) -> None:
    entries = {label: handle for ax in fig.axes for handle, label in zip(*ax.get_legend_handles_labels())}
    for style in (OURS, RECIPE):  # filled, whatever the first run was
        if style["label"] in entries:
            entries[style["label"]] = fig.axes[0].scatter([], [], facecolors=style["edgecolors"], **style)
    entries["hollow: a flagged run"] = fig.axes[0].scatter([], [], facecolors="none", edgecolors="grey")
    fig.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


# %%
fig, ax = plt.subplots()
for j in range(3):
    draw_network(ax, j, by["eps1"], {1000: faithful["baseline"]})
if square == paper.SQUARE:
    shown = [(int(eps1), value) for eps1, values in published["eps1"].items() for value in values]
    ax.scatter(*zip(*shown), **PUBLISHED)
grid = np.geomspace(0.8 * min(boundary_penalties), 1.2 * max(boundary_penalties), 25)
curves = ax.plot(grid, [replace(square, eps1=eps1).robin(2) for eps1 in grid], "k:", linewidth=1)
curves[0].set_label("exact Robin")
plots.levels(ax, square.spectrum(), "exact Dirichlet")
settings_axis(ax, r"boundary penalty $\varepsilon_1$", boundary_penalties)
ax.set(ylabel="eigenvalue", title="Figure 1")
legend_below(fig, 3)
study.figure(
    fig, "fig1_boundary_penalty", "The eigenvalues follow the Robin curves up to the Dirichlet values as ε₁ grows."
)

# %% [markdown]
# ## Figure 2: the constraint penalty
#
# The $k$-th minimiser has $\|\xi_k\|^2 = 1 - \lambda_k/\varepsilon_2$. For $\varepsilon_2 < \lambda_k$ it is the zero
# function, whose Rayleigh quotient means nothing; the library flags such a run.

# %%
fig, axes = plt.subplots(1, 3, figsize=(9, 3.9), sharex=True, sharey=True)
for j, (ax, level) in enumerate(zip(axes, square.robin())):
    draw_network(ax, j, by["eps2"], {62: faithful["eps2_62"], 200: faithful["baseline"]})
    ax.axvspan(min(level, *constraint_penalties) / 1.4, level, color="0.9", label=r"$\varepsilon_2 < \lambda_k$")
    plots.levels(ax, [level], r"exact Robin $\lambda_k$", ":")
    settings_axis(ax, r"constraint penalty $\varepsilon_2$", constraint_penalties)
    ax.set(title=f"network $k$ = {j + 1}", yscale="log")
axes[0].set(ylabel="eigenvalue", xlim=(min(constraint_penalties) / 1.4, 1.4 * max(200, *constraint_penalties)))
axes[0].yaxis.set_major_locator(ticker.LogLocator(subs=(1, 3)))
axes[0].yaxis.set_major_formatter("{x:g}")
fig.suptitle(r"Figure 2: a network fails where $\varepsilon_2$ is below its eigenvalue")
legend_below(fig, 5)
caption = "Each network's eigenvalue against ε₂. In the grey band the loss is least at zero, so the network must fail."
study.figure(fig, "fig2_constraint_penalty", caption)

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
# The paper plots the three eigenvalues. We plot the largest of their distances from the Robin values, which shows
# small errors too, and list the eigenvalues below. The width panel is in three dimensions, as plotted. In the
# sample-size panel each step draws its batch from one fixed sample, or *pool*, of $N$ interior and $0.3N$ boundary
# points. All our eigenvalues are measured on new points. The published ones are read to about ±0.2, so a cross below 1%
# says only that the error is small. At width 5 we have one published value, and compare it with $\lambda_1$.


# %%
def worst(case: paper.Experiment, values: np.ndarray) -> float:
    """The largest distance of some lowest eigenvalues from the Robin values, in percent."""
    return 100 * abs(np.sort(values) / case.robin(len(values)) - 1).max()


fig, (left, right) = plt.subplots(1, 2, figsize=(9, 4.2), sharey=True)
panels = [
    (left, cube, by["width"], {5: faithful["width_5"]}, published["width"], "width of the network (d = 3)"),
    (right, square, by["pool"], {1000: faithful["pool_1000"]}, published["samples"], "points $N$ in the pool (d = 2)"),
]
for ax, case, ours, recipe, theirs, label in panels:
    errors = [worst(case, run.eigenvalues) for run in ours.values()]
    ax.plot(list(ours), errors, color=plots.COLORS[0], linewidth=1)
    draw_runs(ax, ours, errors, OURS)
    if square == paper.SQUARE:
        draw_runs(ax, recipe, [worst(case, run.eigenvalues) for run in recipe.values()], RECIPE)
        ax.scatter(list(map(int, theirs)), [worst(case, values) for values in theirs.values()], **PUBLISHED)
    settings_axis(ax, label, list(ours))
no_pool = worst(square, runs["square_fresh"].eigenvalues)
plots.levels(right, [no_pool], "our recipe, fresh points at each step", ":", plots.COLORS[0])
left.set(yscale="log", ylabel="largest distance from Robin (%)")
left.yaxis.set_major_formatter("{x:g}")
fig.suptitle("Figure 5: the error falls as the network widens, and as the pool grows")
legend_below(fig, 3)
caption = "The largest error of the three eigenvalues, against the network's width and against the pool's size."
study.figure(fig, "fig5_width_and_samples", caption)

# %%
theirs = published["width"] if square == paper.SQUARE else {}
rows = [[width, run.eigenvalues, theirs.get(str(width))] for width, run in by["width"].items()]
plots.Table(["width", "our λ₁, λ₂, λ₃", "published"], [*rows, ["exact Robin", cube.robin(), None]])

# %% [markdown]
# At width 5 the published recipe collapses, as the paper reports, while ours ends over ten times closer, by how much
# depending on the seed. So such a network can hold the modes roughly, and the collapse belongs to the training.
#
# For a pool we also list what the pool itself reported at the end of training. The two controls have no pool: they draw
# fresh uniform points at every step.


# %%
def on_its_pool(run: rl.Result) -> np.ndarray:
    return np.sort(run.history["eigenvalues"][-10:].mean(0))


theirs = published["samples"] if square == paper.SQUARE else {}
rows = [[f"ours, N = {n}", run.eigenvalues, on_its_pool(run), theirs.get(str(n))] for n, run in by["pool"].items()]
rows += [
    ["ours, fresh points", runs["square_fresh"].eigenvalues, None, None],
    ["published recipe, N = 1000", faithful["pool_1000"].eigenvalues, on_its_pool(faithful["pool_1000"]), None],
    ["published recipe, 1000 fresh points", faithful["fresh_1000"].eigenvalues, None, None],
    ["exact Robin", square.robin(), None, None],
]
plots.Table(["run", "λ₁, λ₂, λ₃ on new points", "on the pool itself", "published"], rows)

# %% [markdown]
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
ours = max(worst(square, run.eigenvalues) for run in by["seed"].values())
theirs = worst(paper.SQUARE, faithful["baseline"].eigenvalues)
study.claim(
    "The method finds λ₁, λ₂, λ₃ on the square",
    "30.8, 60.0, 60.0",
    f"within {theirs:.2f}% of the Robin values with the published recipe and size; {ours:.2f}% for {len(seeds)} seeds of ours",
    "holds",
    max(ours, theirs) < 0.3 and max(distances) < 0.02 and all(run.converged for run in by["seed"].values()),
    section="The published recipe, at the published size",
)
eps1_error = max(worst(replace(square, eps1=eps1), run.eigenvalues) for eps1, run in by["eps1"].items())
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
study.check(
    "the run as printed finds its own Robin values", worst(printed, runs["square_as_printed"].eigenvalues) < 0.3
)

# %% tags=["nbval-check-output"]
too_small = np.array([eps2 < square.robin() for eps2 in by["eps2"]])  # a row for each run, a column for each network
vanished = np.array([in_order(run, run.details["norms"]) < 1e-3 for run in by["eps2"].values()])
flagged = np.array([not run.converged for run in by["eps2"].values()])
values = np.array([in_order(run, run.eigenvalues) for run in by["eps2"].values()])
elsewhere = 100 * abs(values / square.robin() - 1)[~too_small].max(initial=0)
stuck = in_order(faithful["eps2_62"], faithful["eps2_62"].details["norms"])[1:]
study.claim(
    "Too small an ε₂ fails",
    "fails at 10 and at 62",
    f"of ε₂ = {', '.join(map(str, by['eps2']))}, our recipe fails where ε₂ < λₖ, and is within {elsewhere:.2f}% elsewhere; "
    "the published recipe fails at 62 too",
    "holds; at 62 it is the training that fails, not the loss",
    too_small.any()
    and (vanished == too_small).all()
    and flagged[too_small.any(1)].all()
    and elsewhere < 1
    and stuck.max() < 1e-3,
    section="Figure 2: the constraint penalty",
)

# %% tags=["nbval-check-output"]
narrow, wide = (worst(cube, by["width"][width].eigenvalues) for width in (min(widths), max(widths)))
collapsed = faithful["width_5"].eigenvalues
collapse = worst(replace(paper.SQUARE, dim=3), collapsed)
study.claim(
    "Narrow networks fail",
    "about 870 at width 5",
    f"at width 5 the published recipe gives {collapsed[0]:.0f} to {collapsed[-1]:.0f}; "
    f"ours is {narrow:.1f}% off at width {min(widths)}, and {wide:.2f}% at {max(widths)}",
    "holds; far milder with our recipe",
    wide < narrow < collapse / 10 and collapse > 100,
    section="Figure 5: width and sample size",
)
few_points, many_points = (worst(square, by["pool"][n].eigenvalues) for n in (min(pool_sizes), max(pool_sizes)))
own_score, fresh = on_its_pool(faithful["pool_1000"]), faithful["fresh_1000"].eigenvalues[:2]
study.claim(
    "More samples give better eigenvalues",
    "25.2, 34.4, 41.7 at N = 1000",
    f"on a fixed N = 1000 the published recipe scores itself at {', '.join(f'{value:.1f}' for value in own_score)}; "
    f"ours is {few_points:.1f}% off at N = {min(pool_sizes):,}, and {many_points:.2f}% at {max(pool_sizes):,}",
    "holds for a fixed sample",
    few_points > 2 * max(many_points, no_pool)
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
#   other two collapse. The run is flagged, and figures 2 and 4 show it.
