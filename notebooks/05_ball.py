# %% [markdown]
# # 5. Balls in ten and twenty dimensions: figures 8 and 9
#
# **Does the method still work on a curved domain, in twenty dimensions?**
#
# On the unit ball, $-\Delta u = \lambda u$ has the solutions $r^{1-d/2} J_\nu(\sqrt\lambda\, r)\,Y_l$, where $Y_l$ is a
# spherical harmonic of degree $l$ and $\nu = l + d/2 - 1$. The first mode is radial. The next $d$ modes share one
# eigenvalue and have $Y_1 = x_i/r$.

# %% tags=["parameters"]
profile = "standard"  # or "smoke" or "paper"
seed = 0
train = False  # True retrains every run; False trains only those that are not stored
output = ""  # a folder for new runs and figures
device = "cpu"
scheduler = ""  # a Dask scheduler's address

# %% tags=["setup"]
from dataclasses import replace  # noqa: F401  (for your own cases)

import matplotlib.pyplot as plt
import numpy as np

from ritzlib.compendium import exact, paper, plots
from ritzlib.compendium.study import Study

study = Study("05_ball", globals())
published = study.read("published.json")

# %%
cases = {name: paper.HIGH_DIMENSIONAL[name] for name in ("ball_10", "ball_20")}

# %% [markdown]
# ## Why uniform points fail here
#
# Nearly all of a high-dimensional ball lies next to its wall, where the eigenfunctions vanish. In twenty dimensions
# the share of uniform points with $r < 1/2$ is $2^{-20}$, one in a million. The paper answers by adding a second set
# of points there. We let the sampler follow $u^2$ and $|\nabla u|^2$, and weight each point by its density.

# %%
r = np.linspace(0, 1, 201)
fig, ax = plt.subplots(figsize=(6.4, 3.4))
for d, color in zip(sorted({case.dim for case in cases.values()}), plots.COLORS):
    ax.plot(r, exact.ball_profile(d, 0, r) ** 2 * r ** (d - 1), color=color, label=f"$u_1^2$, d = {d}")
    ax.plot(r, d * r ** (d - 1), "--", color=color, label=f"uniform points, d = {d}")
ax.set(xlabel="radius $r$", ylabel="probability density of $r$", ylim=(0, 10))
ax.legend()
study.figure(
    fig, "ball_radii", "Uniform points crowd at the wall of the ball, while the ground state lives well inside."
)

# %% [markdown]
# ## The runs
#
# The published values again fit the boundary penalty $\varepsilon_1|\Omega|/|\partial\Omega|$, here $\varepsilon_1/d$
# (see [notebook 3](03_square.ipynb)). We train with that, **as plotted**, with the library's CPU recipe. In twenty
# dimensions the paper gives the second and third networks twice the steps of the first, and so do we. The error
# bars of a repeated eigenvalue are noisy in high dimension, so the final estimate takes four times the default points.

# %%
plots.Table(
    ["", "published λ₁, λ₂", "Robin with ε₁/d", "Robin with ε₁", "Dirichlet"],
    [
        [name, paper.published_values(c, published)[:2], c.robin(2), c.spectrum(2, c.eps1), c.spectrum(2)]
        for name, c in cases.items()
    ],
    ".2f",
)

# %%
jobs = {name: case.run(profile, evaluation_points=2**20) for name, case in cases.items()}
runs = study.runs(jobs)
trained = {name: (case, runs[name]) for name, case in cases.items()}
plots.Table(*paper.sizes_table(trained))

# %% tags=["nbval-check-output"]
study.verify(jobs, runs)

# %% [markdown]
# ## The eigenvalues and their errors
#
# As [for the cube](04_cube.ipynb#The-eigenvalues-and-their-errors): first each run's largest error among its three
# eigenvalues, and then the eigenvalues themselves.

# %%
rows = []
for name, (case, run) in trained.items():
    ours, theirs = paper.Accuracy.of([(case, run)]), paper.published_values(case, published)
    their_error = None if None in theirs else f"{abs(theirs / case.spectrum() - 1).max():.1%}"
    rows.append([name, their_error, f"{ours.raw:.1f}%", f"{ours.corrected:.2f}%", f"{ours.robin:.2f}%"])
plots.Table(["", "published, from Dirichlet", "ours, from Dirichlet", "once corrected", "ours, from Robin"], rows)

# %%
plots.Table(*paper.values_table(trained, published), ".2f")

# %% [markdown]
# ## Figures 8 and 9
#
# The top rows show the eigenfunctions along the diagonal $x = s\,(1, \dots, 1)/\sqrt d$. A learned second or third mode
# may point in any direction, so each is compared with the nearest member of its eigenspace, fitted over the whole ball;
# the title gives the relative $L^2$ distance. A direction almost at right angles to the diagonal leaves a small curve,
# on which errors look large, and in twenty dimensions the part with $|s| < 1/2$ holds almost none of the norm, so
# the loss hardly sees it. The bottom rows show the estimates on the training batches.


# %%
def eigenspace(case: paper.Experiment, degree: int, x: np.ndarray) -> np.ndarray:
    radius = np.linalg.norm(x, axis=1, keepdims=True)
    return exact.ball_profile(case.dim, degree, radius, case.penalty) * (x / radius if degree else 1)


def draw(name: str, number: int) -> list[float]:
    case, run, s = cases[name], runs[name], np.linspace(-1, 1, 100)
    diagonal = np.outer(s, np.ones(case.dim)) / np.sqrt(case.dim)
    x, weights = paper.comparison_points(case)
    fig, (top, bottom) = plt.subplots(2, 3, figsize=(11, 6))
    distances = []
    for j, references in enumerate(zip(case.spectrum(), case.robin(), paper.published_values(case, published))):
        coefficients, distance = paper.project(run.eigenfunctions(x)[:, j], eigenspace(case, min(j, 1), x), weights)
        top[j].plot(s, run.eigenfunctions(diagonal)[:, j], color=plots.COLORS[j])
        top[j].plot(s, eigenspace(case, min(j, 1), diagonal) @ coefficients, "k:")
        top[j].set(title=f"distance {distance:.1%}", xlabel="$s$", ylabel=f"$u_{j + 1}$")
        plots.against_references(bottom[j], run, j, *references)
        distances.append(distance)
    fig.legend(*bottom[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    fig.suptitle(f"Figure {number}: d = {case.dim}")
    caption = (
        f"The ball in {case.dim} dimensions: learned and nearest exact modes (dotted), and the eigenvalues in training."
    )
    study.figure(fig, f"fig{number}_{name}", caption)
    return distances


# %%
distances = [draw(name, number) for number, name in enumerate(cases, 8)]

# %% [markdown]
# ## Conclusion
#
# The method works on the ball, in ten and in twenty dimensions, once the points follow the modes. Our raw eigenvalues
# are about 1% below the Dirichlet values, as the published ones are. Training leaves them about half a percent or less above
# the Robin values; the rest is the penalty's bias. The modes are less exact than their eigenvalues, whose error is of second
# order in theirs.

# %% tags=["nbval-check-output"]
for case, run in trained.values():
    accuracy, theirs = paper.Accuracy.of([(case, run)]), paper.published_values(case, published)
    study.claim(
        f"Relative errors of order 1e-2 on the {case.dim}-D ball",
        "none" if None in theirs else f"up to {abs(theirs / case.spectrum() - 1).max():.1%} from Dirichlet",
        str(accuracy),
        "holds",
        accuracy.robin < 1 and accuracy.corrected < 1.5 and run.converged,
        section="The eigenvalues and their errors",
    )
    study.check(
        "it is about 1% from Dirichlet, and about 0.5% or less from Robin", accuracy.raw < 1.5 and accuracy.robin < 0.75
    )
    covered = abs(run.eigenvalues - case.spectrum()) <= run.errors
    study.check("its error bars cover the Dirichlet values", covered.all())
study.check("each learned mode is within 5% of its eigenspace", np.max(distances) < 0.05)
study.finish()

# %% [markdown]
# ## Try this
#
# - Below the line that sets `cases`, add `cases["ball_3"] = replace(cases["ball_10"], dim=3)`. It trains in about a
#   minute and gets its own figure. In three dimensions uniform points would have covered the ground state well.
# - In `draw`, follow the first axis in place of the diagonal: `diagonal = np.outer(s, np.eye(case.dim)[0])`. Nothing
#   trains. The first mode is radial and keeps its curve; the others change their height.
