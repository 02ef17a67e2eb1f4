# %% [markdown]
# # 9. Drums, and all else up to three dimensions
#
# **How does the solver reach eight digits in low dimension, and how does it know?**
#
# In one to three dimensions nothing needs to be sampled, and nothing needs to be learned. **A classical basis does the
# work.** `rl.solve` minimises the same trace as in [notebook 8](08_subspace.ipynb), but over the combinations
# $u = \sum c_i \phi_i$ of fixed functions. The best $c$, for all modes at once, solves the matrix eigenproblem
#
# $$Kc = \theta Mc, \qquad K_{ij} = \int A\nabla\phi_i\cdot\nabla\phi_j + w\phi_i\phi_j, \qquad M_{ij} = \int \rho\,\phi_i\phi_j ,$$
#
# for the problem $-\operatorname{div}(A\nabla u) + wu = \lambda\rho u$. This is the Rayleigh–Ritz method, and the
# $\theta$ are the Ritz values. The integrals are taken by *Gauss rules*: weighted sums over fixed points, which are
# exact for polynomials up to a high degree. What is left to decide is the basis, and one loop decides it: **solve** in
# the basis, **estimate** the error and where it lies, **refine** the basis there. The loop ends when the estimate meets
# `tol`, or when its budget of work is spent; the result is then flagged if need be. As in notebook 8, `tol` is relative
# to the spectrum's *scale*: the largest of $|\lambda_1|$, $|\lambda_k|$ and the first gap between levels.

# %% tags=["parameters"]
profile = "standard"  # or "smoke" or "paper"
seed = 0
train = False  # True retrains every run; False trains only those that are not stored
output = ""  # a folder for new runs and figures
device = "cpu"
scheduler = ""  # a Dask scheduler's address

# %% tags=["setup"]
import matplotlib.pyplot as plt
import numpy as np

import ritzlib as rl
from ritzlib.compendium import cases, plots
from ritzlib.compendium.runs import Measure, Solve
from ritzlib.compendium.study import Study

study = Study("09_drums", globals())

# %% [markdown]
# ## Boxes: piecewise polynomials
#
# On a box, each axis is cut into cells and carries continuous piecewise polynomials, of degree 12 in one dimension and 8
# in more. The basis is their products. On all of space the box is a *truncated domain* around the wells, and it grows while a mode
# reaches its ends. The error bar is a sum of named parts:
#
# | Part | Is | Comes from | Is lowered by |
# |:--|:--|:--|:--|
# | approximation | what a richer basis would gain | the residual $r = -\operatorname{div}(A\nabla u) + wu - \theta\rho u$: a cell of width $h$ and degree $p$ gains about $(h/2p)^2 \int r^2/A$ | splitting cells |
# | integration | what the Gauss rule misses of the coefficients | a much denser scan of them | splitting cells |
# | window | what cutting off space changes | the modes' energy at the ends | a larger truncated domain |
# | iteration, arithmetic | what the matrix solver and rounding leave | their own sizes | |
#
# A cell is split in the middle, or at a jump or a pole if the scan has found one. It is also split where the potential
# has a dip that the cells cannot follow yet, since a mode could hide there.
#
# Here is a hard little problem: an oscillator in the plane, with a tall square pillar beside its centre.


# %%
def pillar(x: np.ndarray) -> np.ndarray:
    x = np.asarray(x)
    return (x**2).sum(1) + 40 * (abs(x - [0.7, 0.3]).max(1) < 0.4)


result = rl.solve(rl.Problem(rl.Space(2), pillar), 2, rl.Subspace(tol=study.size(1e-7, 1e-3)))
parts = {name.removesuffix("_error"): part for name, part in result.details.items() if name.endswith("_error")}
plots.Table(["λ", *parts], [[f"{value:.7f}", *bar] for value, *bar in zip(result.eigenvalues, *parts.values())], ".0e")

# %% tags=["setup"]
window = result.modes.config
edges = [window["origin"][i] + window["axes"][i][i] * np.array(window["breaks"][i]) for i in range(2)]
t = np.linspace(-2.5, 2.5, 201)
ground = result.eigenfunctions(np.stack(np.meshgrid(t, t), -1).reshape(-1, 2))[:, 0].reshape(len(t), -1)

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 4.1))
image = left.imshow(abs(ground), origin="lower", extent=(t[0], t[-1]) * 2, cmap="Blues")
left.vlines(edges[0], t[0], t[-1], "black", linewidth=0.5)
left.hlines(edges[1], t[0], t[-1], "black", linewidth=0.5)
left.add_patch(plt.Rectangle((0.3, -0.1), 0.8, 0.8, fill=False, edgecolor=plots.COLORS[1], linewidth=1.5, zorder=3))
left.set(xlim=t[[0, -1]], ylim=t[[0, -1]], xlabel="$x_1$", ylabel="$x_2$", title="The last cells")
fig.colorbar(image, label="$u_1$")
distances = abs(result.history["eigenvalues"][:-1] - result.eigenvalues)
for j, marker in zip(range(2), plots.MARKERS):
    right.loglog(result.history["units"][:-1], distances[:, j], marker=marker, label=f"$\\lambda_{j + 1}$")
right.set(xlabel="basis functions", ylabel="distance from the last value", title="Each round of the loop")
right.legend()
study.figure(
    fig,
    "adaptive_cells",
    "The cells' ends have found the four sides of the square pillar (outlined), and the values settle.",
)

# %% [markdown]
# Nobody told the solver where the pillar is. It can find only what its scan meets, and the scan is sure to meet a
# feature that is this wide along every axis:
#
# | Domain | 1-D | 2-D | 3-D |
# |:--|:--|:--|:--|
# | a box, or the truncated domain: the share of its side | 1/75,000 | 1/300 | 1/40 |
# | a polygon or a ball: the share of its length | | 1/200 | 1/30 |
#
# On the wall of a box it also meets a layer of 1/400,000 of the side. The truncated domain itself comes from the
# [search for wells](10_your_own_problem.ipynb#How-far-the-search-for-wells-looks).
#
# ## Polygons and balls: sines
#
# Cells along the axes cannot follow a slanted or curved wall. There the basis is one layer of units
# $\phi_i = m_i(x) \sin(\omega_i \cdot x + b_i)$, and refining adds higher frequencies. They train only once the layer
# can grow no more.
#
# **A Dirichlet wall** takes the paper's penalty $\varepsilon_1 \int_{\partial\Omega} u^2$, together with Nitsche's term
# $-2\int_{\partial\Omega} u\, n\cdot A\nabla u$. With that term the true eigenfunction is stationary for every
# $\varepsilon_1$, so the bias of [notebook 1](01_penalized_form.ipynb) is gone.
#
# **Corners** need the multipliers $m_i$. Near a corner of angle $\alpha$ the Laplacian dominates, and the harmonic
# functions that vanish on both edges are
#
# $$s^{\nu} \sin \nu\psi, \qquad \nu = j\pi/\alpha, \quad j = 1, 2, \dots,$$
#
# where $s$ is the distance from the corner and $\psi$ the angle from one edge. At the inner corner of an L,
# $\alpha = 3\pi/2$ and $\nu = 2/3$: the gradient is infinite, and smooth waves follow it badly. So some units carry
# these functions as their $m_i$, and the Gauss nodes crowd toward the corner.
#
# The bar has the same parts as on a box. The reported values come from a second, finer Gauss rule.
#
# ## The L-shape, two drums and a disk
#
# The reference values of the polygons are quoted from `lappy/reference.py` of
# [hjrrockies/lappy](https://github.com/hjrrockies/lappy) (commit 80e9e78); the drums' are due to T. A. Driscoll,
# *Eigenmodes of isospectral drums*, SIAM Review 39 (1997). The disk's are squares of zeros of Bessel functions.

# %%
shapes = cases.POLYGONS | {"disk": cases.ball(2, 50)}
jobs = {f"drums_{name.replace(' ', '_')}": Solve(case.problem, case.k, rl.Subspace()) for name, case in shapes.items()}
stored = study.runs(jobs)
runs = dict(zip(shapes, stored.values()))
worst = {name: case.worst(runs[name].eigenvalues) for name, case in shapes.items()}
plots.Table(
    ["", "k", "units", "worst relative error", "its bar", "time"],
    [
        [
            name,
            len(run.errors),
            run.history["units"][-1],
            worst[name],
            max(run.errors / run.eigenvalues),
            f"{run.record['seconds']:.1f} s",
        ]
        for name, run in runs.items()
    ],
    ".1e",
)

# %% tags=["nbval-check-output"]
study.verify(jobs, stored)

# %%
study.figure(runs["L-shape"].plot(range(8)), "l_shape", "The eight lowest modes of the L-shaped membrane.")

# %% [markdown]
# ## One cannot hear the shape of a drum
#
# Gordon, Webb and Wolpert (1992) built these two drums from the same seven triangles. They are not congruent, yet they
# have the same eigenvalues. The solver knows nothing of this, and solves each alone.

# %%
grid = np.linspace(-3, 3, 241)
x = np.stack(np.meshgrid(grid, grid), -1).reshape(-1, 2)
fig, axes = plt.subplots(2, 4, figsize=(11, 5.6), sharex=True, sharey=True)
for row, name in zip(axes, ("first drum", "second drum")):
    run, drum = runs[name], shapes[name].problem.domain
    u = np.where(drum.contains(x)[:, None], run.eigenfunctions(x), np.nan)
    for j, ax in enumerate(row):
        ax.imshow(u[:, j].reshape(len(grid), -1), origin="lower", extent=(-3, 3, -3, 3), vmin=-0.8, vmax=0.8)
        ax.fill(*drum.rings[0].T, fill=False, clip_on=False)
        ax.set(title=f"$\\lambda_{j + 1}$ = {run.eigenvalues[j]:.8f}", xlabel="$x_1$", ylabel="$x_2$")
        ax.label_outer()
fig.colorbar(ax.images[0], ax=axes, shrink=0.6, label="$u$", extend="both")
study.figure(fig, "drums", "The four lowest modes of two drums of different shapes, with the same eigenvalues.")

# %% [markdown]
# ## What the corner terms buy, and what training adds
#
# We cap the layer's width on the L-shape and solve in three ways: with waves alone, with the corner terms, and with
# the corner terms and 30 steps of training. A step moves the frequencies down the gradient of the Ritz values, with $c$
# held fixed, since the values are stationary in $c$.


# %%
def capped(seed: int, widths: list[int], settings: dict[str, object]) -> dict[str, list[float]]:
    case = cases.POLYGONS["L-shape"]
    results = [rl.solve(case.problem, case.k, rl.Subspace(width=width, **settings), seed) for width in widths]
    return {
        "units": [result.history["units"].max() for result in results],
        "error": [case.worst(result.eigenvalues) for result in results],
        "seconds": [result.record["seconds"] for result in results],
    }


widths = study.size([80, 110, 140, 170, 200, 250, 300], [60, 80])
ways = {
    "waves alone": dict(steps=0, corners=False),
    "with corner terms": dict(steps=0),
    "with corner terms, trained": dict(steps=study.size(30, 1)),
}
sweeps = {f"drums_sweep_{i}": Measure(capped, dict(widths=widths, settings=way)) for i, way in enumerate(ways.values())}
found = dict(zip(ways, study.runs(sweeps).values()))

# %%
fig, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharey=True)
for (label, curve), marker in zip(found.items(), plots.MARKERS):
    axes[0].semilogy(curve["units"], curve["error"], marker=marker, label=label)
    axes[1].loglog(curve["seconds"], curve["error"], marker)
axes[0].set(xlabel="units", ylabel="worst relative error of ten")
axes[1].set(xlabel="time (s)")
fig.legend(loc="outside upper center", ncols=3)
study.figure(fig, "corners_and_training", "The error on the L-shape against the number of units, and against time.")

# %% [markdown]
# ## Problems that trip eigen-solvers
#
# These have rough, narrow, steep or singular coefficients, far wells, tiny rates or many sides. `make sweep` solves
# them with default settings, on one core, and `tests/sweep/named.py` states them. We mended the solver on them.
#
# Each *error* here is a distance from a *reference* value, which is found without our solver: from a closed form, from
# polynomials on cells that are told the break points, or by finite elements in scikit-fem. A reference has an
# *uncertainty* of its own. That is its rounding, and for a computed one an estimate from the change between a coarse
# and a fine solve. **We allow for it: a bar counts as covering its error if**
#
# $$|\text{our value} - \text{reference}| \le \text{our bar} + \text{the reference's uncertainty}.$$
#
# Where the uncertainty is the larger term, as for the 100-gon, this shows that the two values agree, and does not test
# our bar. The table gives each quantity's largest value over the $k$ eigenvalues.

# %%
rows = study.read("sweep_named.json")["rows"]
columns = ["index", "dim", "k", "error", "trust", "bar", "converged"]
plots.Table(
    ["problem", "d", "k", "error / scale", "uncertainty / scale", "bar / scale", "converged", "time"],
    [[*(row[name] for name in columns), f"{row['seconds']:.1f} s"] for row in rows],
    ".0e",
)

# %% [markdown]
# ## A thousand random problems
#
# A list shows only what its authors thought of. So `make sweep` draws 1,000 problems from 24 families, with random
# coefficients, walls, shapes and units, and with k up to 200. No reference uses the solver. A run is *silently wrong*
# if it says that it has converged, yet some bar does not cover its error, with the same allowance for the reference.
# Two solves run at a time, on one core each.
#
# We mended the solver on other problems of the same families, and on none of these. Problems of another kind may fare
# worse. To draw more, run `python -m tests.sweep --first 400000 --output build/others.json`.

# %%
swept = study.read("sweep.json")
counts = swept["counts"]
plots.Table(["", *counts], [[name, *(group[name] for group in counts.values())] for name in counts["all"]], ".3g")

# %% [markdown]
# How large is the allowance, and how often is it needed? The figure below leaves out the runs whose error is within the
# reference's uncertainty, since their true error is unknown.

# %%
converged = [row for row in swept["rows"] if row["converged"]]
allowances = [row["trust"] for row in converged]
needed = sum(row["error"] > row["bar"] for row in converged)
print(f"The allowance is {np.median(allowances):.0e} of the scale at the median, and at most {max(allowances):.0e}.")
print(f"In {needed} of {len(converged)} converged runs, the largest error exceeds the largest bar alone.")

# %% tags=["setup"]
fig, ax = plt.subplots(figsize=(6.4, 4.6))
measurable = [row for row in swept["rows"] if row["bar"] and row["error"] > max(1e-13, row["trust"])]
for dim, marker, color in zip((1, 2, 3), plots.MARKERS, plots.COLORS):
    members = [row for row in measurable if row["dim"] == dim]
    faces = [color if row["converged"] else "white" for row in members]
    points = [[row[name] for row in members] for name in ("error", "bar")]
    ax.scatter(*points, s=14, marker=marker, facecolors=faces, edgecolors=color, linewidths=0.7)
    ax.plot([], [], marker, color=color, label=f"{dim}-D")
ax.loglog([1e-13, 1], [1e-13, 1], "k--", linewidth=1, label="bar = error")
ax.set(xlabel="true error / scale", ylabel="error bar / scale")
ax.legend(loc="upper left")
caption = "Bars against true errors, wherever the reference can tell. A hollow marker is a flagged run."
study.figure(fig, "sweep", caption)

# %% [markdown]
# ## Conclusion
#
# In low dimension a classical basis does the work. Of the thousand random problems, no run is
# silently wrong, once we allow for the references' uncertainty. Nearly every problem on a line reaches eight digits,
# whatever its coefficients. On drums, eight digits come from the corner terms and the direct solve. Training improves a
# layer that may not grow, but growing is far cheaper.
#
# What stays flagged is mostly a jump along a curve, a pole, or a 3-D problem that needs more cells than the solver allows,
# as two distant wells do. Cells along the axes follow those slowly, and finite elements on a fitted mesh are the right
# tool. [Notebook 11](11_benchmarks.ipynb) sets our times beside
# theirs.

# %% tags=["nbval-check-output"]
first, second = runs["first drum"], runs["second drum"]
study.claim(
    "Eight digits on polygons",
    "boxes and balls only",
    f"ten eigenvalues of the L-shape and two drums, up to {max(worst[name] for name in cases.POLYGONS):.0e} off",
    "reached, by a classical basis and without training",
    max(worst.values()) < 1e-8 and all(run.converged for run in runs.values()),
    section="The L-shape, two drums and a disk",
)
study.check(
    "the bars cover the errors",
    all((case.miss(runs[name]) <= runs[name].errors).all() for name, case in shapes.items()),
)
study.check(
    "the drums sound alike", (abs(first.eigenvalues - second.eigenvalues) <= first.errors + second.errors).all()
)
study.check(
    "no default solve had to train",
    all(len(set(run.history["units"])) == len(run.history["units"]) for run in runs.values()),
)

# %% tags=["nbval-check-output"]
waves, untrained, trained = (found[way] for way in ("waves alone", "with corner terms", "with corner terms, trained"))
study.check("the corner terms buy over four digits", min(untrained["error"]) < 1e-4 * min(waves["error"]))
gains = np.divide(untrained["error"], trained["error"])
study.check(
    "training gains over a factor of three at some width, and costs more time than growing",
    gains.max() > 3 and trained["seconds"][0] > untrained["seconds"][-1],
)
sides = [[0.3, 1.1], [-0.1, 0.7]]
found_sides = all(abs(np.subtract.outer(ends, side)).min(0).max() < 1e-9 for ends, side in zip(edges, sides))
study.check("cells end at the pillar's four sides", result.converged and found_sides)
study.check("every named problem's bars cover its errors, with the allowance", all(row["covered"] for row in rows))
total, lines = counts["all"], counts["1-D"]
study.claim(
    "Random problems in up to three dimensions",
    "not tried",
    f"{total['converged']} of {total['problems']} converge, {total['flagged']} are flagged, "
    f"and {total['silently wrong']} are silently wrong",
    "reached, by a classical basis",
    total["silently wrong"] == total["crashed"] == 0 and total["converged"] >= 0.9 * total["problems"],
    section="A thousand random problems",
)
study.check("of those on a line, 95% reach 1e-8", lines["share reaching 1e-8"] >= 0.95)
study.finish()

# %% [markdown]
# ## Try this
#
# - Make the pillar round, with `np.linalg.norm(x - [0.7, 0.3], axis=1) < 0.4`. The cells crowd along its edge, the solve
#   takes some seconds and ends flagged, and the warning names the jump.
# - In `shapes`, write `cases.ball(2, 100)`. Only the disk is solved again, for a hundred eigenvalues, with more units.
# - In a new cell, plot a shape of your own: `rl.solve(rl.Problem(rl.Polygon([(0, 0), (2, 0), (1, 1), (1, 2)])), 4).plot()`.
