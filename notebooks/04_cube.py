# %% [markdown]
# # 4. The ten-dimensional cube: figures 6 and 7
#
# **Does the method reach the published accuracy in ten dimensions, and what does it take on two cores?**
#
# The problem is $-\Delta u + \sum_i w(x_i)\,u = \lambda u$ on $[0,1]^{10}$. A grid of only 20 points on each axis would
# have $10^{13}$ unknowns. Because the potential separates we know the answer anyway: $\lambda_1$ is simple, and
# $\lambda_2$ has ten copies, one for each axis that can be excited. The solver is told none of this.

# %% tags=["parameters"]
profile = "standard"  # or "smoke" or "paper"
seed = 0
train = False  # True retrains every run; False trains only those that are not stored
output = ""  # a folder for new runs and figures
device = "cpu"
scheduler = ""  # a Dask scheduler's address

# %% tags=["setup"]
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np

from ritzlib.compendium import exact, paper, plots
from ritzlib.compendium.study import Study

study = Study("04_cube", globals())
published = study.read("published.json")
square, exponential = (paper.HIGH_DIMENSIONAL[name] for name in ("cube_square", "cube_exponential"))

# %% [markdown]
# ## Which problem do the figures show?
#
# As [on the square](03_square.ipynb), the figures' reference lines belong to other potentials than the text states,
# and the plotted values fit a boundary penalty of $\varepsilon_1/2d = 100$ where the text has 2000. We redraw the
# figures **as plotted**, and train the first case **as printed** too.

# %%
rows = []
for name, case, stated in (("cube_square", square, "t²"), ("cube_exponential", exponential, "exp(−πt)")):
    rows.append([f"**published** for {stated}", published[name]["lines"], published[name]["values"][:2]])
    for reading in (replace(case, potential=stated, as_printed=True), replace(case, as_printed=True), case):
        rows.append([f"{reading.potential}, ε₁ = {reading.penalty:.0f}", reading.spectrum(2), reading.robin(2)])
plots.Table(["", "lines, or exact Dirichlet", "values, or exact Robin"], rows, ".2f")

# %% [markdown]
# ## The runs
#
# We use the library's CPU recipe ([notebook 2](02_training.ipynb#The-training-loop)) at a small fraction of the
# published size. The final estimate takes four times the default points, which steadies the bars of the repeated
# eigenvalue. The figures show the `cases`; the run as printed is in the tables only.

# %%
cases = {"cube_square": square, "cube_exponential": exponential}
printed = replace(square, potential="t²", as_printed=True)

trained = cases | {"cube_as_printed": printed}
jobs = {name: case.run(profile, evaluation_points=2**20) for name, case in trained.items()}
runs = study.runs(jobs)
plots.Table(*paper.sizes_table({name: (case, runs[name]) for name, case in cases.items()}))

# %% [markdown]
# ## The eigenvalues and their errors
#
# First, each run's largest error among its three eigenvalues. The *Dirichlet* values are the exact ones of the problem,
# and the lower *Robin* values are those that a perfect minimiser of the penalised loss would give
# ([notebook 1](01_penalized_form.ipynb)).

# %%
rows = []
for name, case in trained.items():
    ours, theirs = paper.Accuracy.of([(case, runs[name])]), paper.published_values(case, published)
    their_error = None if None in theirs else f"{abs(theirs / case.spectrum() - 1).max():.1%}"
    rows.append([name, their_error, f"{ours.raw:.1f}%", f"{ours.corrected:.2f}%", f"{ours.robin:.2f}%"])
plots.Table(["", "published, from Dirichlet", "ours, from Dirichlet", "once corrected", "ours, from Robin"], rows)

# %% [markdown]
# And the eigenvalues themselves. The first "from it" is the distance of ours from Robin, and the second that of the
# corrected value from Dirichlet.

# %%
plots.Table(*paper.values_table({name: (case, runs[name]) for name, case in trained.items()}, published), ".2f")

# %% [markdown]
# Two errors of opposite sign are at work. The penalty pulls the eigenvalue *down* to the Robin value, and imperfect
# training leaves it *above* that. A badly trained network can therefore land on the Dirichlet value by luck, so the
# column to judge training by is the distance from Robin. The corrected value adds the boundary term once more, which
# removes the bias to first order. As printed, the wall is twenty times stiffer: the bias is smaller and training harder.
#
# ## Figure 6: eigenfunctions along the diagonal
#
# A learned second or third mode is some combination of the ten exact ones, and training decides which. We compare it
# with the nearest member of the eigenspace, fitted over the whole cube and not along the diagonal.

# %%
t = np.linspace(0, 1, 101)
fig, axes = plt.subplots(len(cases), 3, figsize=(11, 3 * len(cases)), sharex=True, squeeze=False)
distances = []
for row, (name, case) in zip(axes, cases.items()):
    diagonal, (x, weights) = np.outer(t, np.ones(case.dim)), paper.comparison_points(case)
    true = exact.box_modes(case.problem.domain, case.dim + 1, paper.POTENTIALS[case.potential], case.penalty)[1]
    learned, true_at_x = runs[name].eigenfunctions(x), true(x)
    for j, (ax, space) in enumerate(zip(row, (slice(1), slice(1, None), slice(1, None)))):
        coefficients, distance = paper.project(learned[:, j], true_at_x[:, space], weights)
        distances.append(distance)
        ax.plot(t, runs[name].eigenfunctions(diagonal)[:, j], color=plots.COLORS[j], label="learned")
        ax.plot(t, true(diagonal)[:, space] @ coefficients, "k:", label="nearest exact")
        ax.set(title=f"w = {case.potential}, distance {distance:.1%}", ylabel=f"$u_{j + 1}(t, \\dots, t)$")
for ax in axes[-1]:
    ax.set_xlabel("$t$")
fig.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
fig.suptitle("Figure 6")
study.figure(
    fig, "fig6_cube_modes", "The three learned modes along the cube's diagonal, beside the nearest exact ones."
)

# %% [markdown]
# The distance in each title is the relative $L^2$ error over the cube. The diagonal is a harsher test: its ends are
# corners, where almost no sample falls and almost none of the norm lies.
#
# ## Figure 7: eigenvalues during training
#
# Each curve is the estimate on the training batches. It starts low because our schedule starts with a soft wall.

# %%
fig, axes = plt.subplots(len(cases), 3, figsize=(11, 3 * len(cases)), sharex=True, squeeze=False)
for row, (name, case) in zip(axes, cases.items()):
    for j, references in enumerate(zip(case.spectrum(), case.robin(), paper.published_values(case, published))):
        plots.against_references(row[j], runs[name], j, *references)
        row[j].set_title(f"w = {case.potential}")
fig.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
fig.suptitle("Figure 7")
study.figure(fig, "fig7_cube_eigenvalues", "Each network's eigenvalue settles just above the exact Robin value.")

# %% [markdown]
# ## What each departure from the paper's recipe buys
#
# We undo one departure at a time, and then all of them. These runs train the first mode only, with equal steps, points
# and width. The times on the right show what each run cost. There is one seed for each bar, so read factors, not digits.

# %%
departures = {
    "schedule": {"schedule": False},
    "start on squares": {"start": "random"},
    "adaptive sampling": {"sampling": "uniform"},
    "Sobol' points": {"sobol": False},
    "SOAP": {"optimizer": "adam", "learning_rate": 1e-3},
}
recipes = {"our recipe": {}} | {f"without {name}": undo for name, undo in departures.items()}
recipes["the paper's recipe"] = {key: value for undo in departures.values() for key, value in undo.items()}

size = study.size("standard", "smoke")
undone = {f"cube_ablation_{i}": square.run(size, k=1, **settings) for i, settings in enumerate(recipes.values())}
runs |= study.runs(undone)

# %%
ablation = {label: runs[name] for label, name in zip(recipes, undone)}
excess = {label: abs(square.percent_errors(run)[0][0]) for label, run in ablation.items()}
fig, ax = plt.subplots(figsize=(8, 3.6))
plots.ablation(ax, excess, ablation)
ax.set(xlabel=r"distance of $\lambda_1$ from the Robin value (%)")
study.figure(
    fig, "cube_ablation", "The first eigenvalue's error with each departure undone, and with all of them undone."
)

# %% [markdown]
# ## Conclusion
#
# On the problems that the figures show, a few minutes on two cores match the published accuracy. Our raw eigenvalues,
# like the published ones, are nearly 3% below the Dirichlet values. That is mostly the penalty's bias, and the
# correction removes more than half of the error. The rest is mostly left by training, and changes with the seed.
#
# Two runs miss. With the stiff wall of the text, the same training ends more than 1% above its Robin values. And the
# paper's own optimiser and sampling, given only our budget, end more than a quarter off, and are flagged. So what we
# reproduce here is the loss and the network. We have not run the paper's recipe at its 10-D size.

# %% tags=["nbval-check-output"]
study.verify(jobs | undone, runs)
accuracy = paper.Accuracy.of([(case, runs[name]) for name, case in cases.items()])
theirs = np.array([published[name]["values"] for name in ("cube_square", "cube_exponential")])
dirichlet, robin = np.array([(case.spectrum(), case.robin()) for case in (square, exponential)]).swapaxes(0, 1)
lines = np.array([published[name]["lines"] for name in ("cube_square", "cube_exponential")])
study.claim(
    "Relative errors of order 1e-2 on the 10-D cube",
    f"up to {abs(theirs / dirichlet - 1).max():.1%} from Dirichlet",
    str(accuracy),
    "holds",
    accuracy.robin < 1 and accuracy.corrected < 1.5 and all(runs[name].converged for name in cases),
    section="The eigenvalues and their errors",
)
study.check("our raw errors are nearly 3%", 2.5 < accuracy.raw < 3)
study.check("the correction removes more than half of that", accuracy.corrected < accuracy.raw / 2)
stiff = paper.Accuracy.of([(printed, runs["cube_as_printed"])])
study.claim(
    "The same with the text's ε₁, twenty times stiffer",
    "no figure shows it",
    str(stiff),
    "we miss our tolerance of 1% from Robin",
    stiff.robin > max(1, accuracy.robin),
    section="The eigenvalues and their errors",
)

# %% tags=["nbval-check-output"]
ours, *_, theirs_at_our_cost = excess.values()
study.claim(
    "Adam on uniform points is enough on the 10-D cube",
    "with 100,000 steps of 280,000 points",
    f"with 4,000 steps of 2,560 points, λ₁ is {theirs_at_our_cost:.0f}% off; with our recipe, {ours:.2f}%",
    "not at our budget; untested at theirs",
    theirs_at_our_cost > max(25, 5 * ours) and not ablation["the paper's recipe"].converged,
    section="What each departure from the paper's recipe buys",
)
study.claim(
    "The 10-D figures show the potentials and the ε₁ of the text",
    "t², exp(−πt), ε₁ = 2000",
    f"they fit π²t², exp(2−t²) and ε₁ = 100 to {abs(theirs / robin - 1).max():.1%}: the published error is mostly bias",
    "does not hold",
    abs(dirichlet[:, :2] - lines).max() < 0.02 and (abs(theirs - robin) < abs(theirs - dirichlet)).all(),
    section="Which problem do the figures show?",
)
study.check("each learned mode is within 5% of its eigenspace", max(distances) < 0.05)
covered = [(abs(runs[name].eigenvalues - case.spectrum()) <= runs[name].errors).all() for name, case in trained.items()]
study.check("the error bars cover the Dirichlet values, as plotted and as printed", all(covered))
study.finish()

# %% [markdown]
# ## Try this
#
# - Add `"cube_4": replace(square, dim=4)` to `cases`. It trains in about a minute and gets its own row in both figures,
#   without published values. It ends closer to its Robin values than the 10-D runs do.
# - Add `"depth": {"depth": 1}` to `departures`. Two runs train: the new bar, and the last one, which now has a single
#   block too.
