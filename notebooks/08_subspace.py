# %% [markdown]
# # 8. All modes from one network
#
# **How do all $k$ modes come from one network, to five or six digits, and with error bars?**
#
# The paper's method trains one network for each eigenvalue, has two penalties to tune, and stops near 1%. This
# notebook derives `Subspace`, our own method and the default of `rl.solve`. It is not in the paper. Here it works in 4
# to 50 dimensions, on a potential that is only a function to call; [notebook 9](09_drums.ipynb) takes it to polygons,
# and [notebook 13](13_atoms_and_lattices.ipynb) to problems that separate in no frame.

# %% tags=["parameters"]
profile = "standard"  # or "smoke" or "paper"
seed = 0
train = False  # True retrains every run; False trains only those that are not stored
output = ""  # a folder for new runs and figures
device = "cpu"
scheduler = ""  # a Dask scheduler's address

# %% tags=["setup"]
import math
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import torch
from scipy import linalg

import ritzlib as rl
from ritzlib.compendium import cases, paper, plots
from ritzlib.compendium.runs import Solve
from ritzlib.compendium.study import Study

study = Study("08_subspace", globals())
rng = np.random.default_rng(seed)

# %% [markdown]
# ## The trace principle
#
# Write $H = -\Delta + w$. For any $k$ independent functions $U = (u_1, \dots, u_k)$ that vanish on the wall, form
#
# $$M_{ij} = \int u_i u_j, \qquad K_{ij} = \int \nabla u_i \cdot \nabla u_j + w\,u_i u_j .$$
#
# The eigenvalues $\theta_1 \le \dots \le \theta_k$ of $M^{-1}K$ are the *Ritz values*. By the min–max principle,
# $\lambda_j$ is the least, over all $j$-dimensional spaces, of the largest Rayleigh quotient in the space. $\theta_j$ is
# the same least value over the subspaces of span $U$ only, so $\theta_j \ge \lambda_j$. Summing,
#
# $$\operatorname{tr}(M^{-1}K) \ge \lambda_1 + \dots + \lambda_k,$$
#
# with equality when $U$ spans the lowest $k$ modes. The trace depends on the span alone, so nothing has to keep the
# $u_j$ normalised or orthogonal, and a repeated eigenvalue is no special case. From $\delta M = \delta U^\top U + U^\top
# \delta U$ and $\delta K = \delta U^\top HU + (HU)^\top \delta U$, where $U^\top V$ stands for the matrix of integrals,
#
# $$\delta \operatorname{tr}(M^{-1}K) = 2 \operatorname{tr}\big(\delta U^\top R\, M^{-1}\big), \qquad R = HU - U M^{-1}K .$$
#
# The gradient is the *residual* $R$, the part of $HU$ outside the span. We check both statements on a matrix.

# %% tags=["nbval-check-output"]
H = torch.tensor(rng.normal(size=(12, 12)))
H, U = H + H.T, torch.tensor(rng.normal(size=(12, 3)), requires_grad=True)
M, K = U.T @ U, U.T @ H @ U
torch.linalg.solve(M, K).trace().backward()
ritz, R = linalg.eigvalsh(K.detach(), M.detach()), H @ U - U @ M.inverse() @ K
study.check("Ritz values are upper bounds", (ritz > linalg.eigvalsh(H)[:3]).all(), at_any_size=True)
study.check("their sum's gradient is the residual", torch.allclose(U.grad, 2 * R @ M.inverse()), at_any_size=True)

# %% [markdown]
# ## An estimator whose variance vanishes
#
# In high dimension the integrals are means over random points, and their noise sets the accuracy. Integration by parts
# gives two forms of the same $K$: the usual one above, and $K_{ij} = \int u_i\,Hu_j$. On a sample they differ. If $U$
# spans an eigenspace, then $HU = U\Lambda$ holds *at every point*, so the second form gives $K = M\Lambda$ and $R = 0$
# on any sample, however small. Near an eigenspace its noise is proportional to the distance from it. The usual form is
# noisy even at the solution.
#
# Take $w = \|x\|^2$ on $\mathbb R^{10}$ and $u = e^{-a\|x\|^2/2}$, which is the ground state for $a = 1$. With points
# drawn from $u^2$, the two estimates of $\lambda_1$ are the means of $(1 + a^2)\|x\|^2$ and of $10a + (1 - a^2)\|x\|^2$.

# %%
a = 1 + np.geomspace(1e-4, 1, 9)
r2 = rng.chisquare(10, size=(400, 512, 1)) / (2 * a)  # 400 batches of 512 points
noise = {"usual": ((1 + a**2) * r2).mean(1).std(0), "residual": (10 * a + (1 - a**2) * r2).mean(1).std(0)}
slopes = {name: np.polyfit(np.log(a - 1)[:5], np.log(deviation)[:5], 1)[0] for name, deviation in noise.items()}

# %% [markdown]
# ### Why $K$ is not symmetrised
#
# The exact $K$ is symmetric and the sampled one is not, so it is tempting to average it with its transpose. That would
# bring the noise back. Let $U$ be exact modes, with $\Lambda$ diagonal. On a sample they are not quite orthogonal, so
# $M$ has noise off its diagonal. In $M^{-1}K = M^{-1}M\Lambda$ this noise cancels; with $\frac12(M\Lambda + \Lambda M)$
# for $K$ it does not. Here are the oscillator's first three modes on only twenty points.

# %% tags=["nbval-check-output"]
x, levels = rng.normal(size=(20, 1)), np.array([1, 3, 5])
modes = np.hstack([x**0, x, 2 * x**2 - 1]) * np.exp(-(x**2) / 2)
M, K = modes.T @ modes, modes.T @ (modes * levels)
as_sampled, symmetrised = np.sort(linalg.eigvals(K, M).real), linalg.eigvalsh((K + K.T) / 2, M)
as_claimed = np.allclose(as_sampled, levels) and not np.allclose(symmetrised, levels)
study.check("the sampled K gives the exact levels, and the symmetrised one does not", as_claimed, at_any_size=True)

# %% [markdown]
# So the solver seeks a basis in which $M = 1$ and $K$ is upper triangular, and reads the Ritz values off the diagonal.
# The entries that it brings to zero are $\int u_i\,Hu_j$ for $i > j$. They hold the residual of the lower mode $u_j$, so
# a poor mode high in the spectrum does not pass its noise down to a good one.
#
# ## Walkers and tempering
#
# In high dimension a mode fills a tiny part of its domain, and uniform points miss it. We draw the points from a density
# $q$ that follows the modes, and give each the weight $1/q$. The unknown norm of $q$ cancels in $M^{-1}K$.
#
# The points are *walkers*: independent Metropolis chains, which move on as the network trains. A proposal leaves a rough
# model $g$ of $q$ invariant, and is accepted with the ratio of $q/g$. The model is a mixture of Student's $t$
# distributions, one for each well, fitted to the walkers. Where it is good, moves are long in any dimension, and a move
# may land in another well without crossing the barrier.
#
# The obvious density is $\sum u_j^2$. But $Hu/u$ is furthest from constant in the tails, where that density puts few
# points. So we *temper* it, with a power $\tau < 1$:
#
# $$q = \Big(\sum_j s_j\,u_j^2\Big)^{\tau} .$$
#
# The shares $s_j$ keep a diffuse mode from taking the points of a compact one, and give more to a mode whose residual
# is large, since its integrals are the noisiest. The price of tempering is uneven weights
# $W = u^2/q$: of $n$ points, only $(\sum W)^2 / \sum W^2$ are *effective*. If $u^2$ is a standard Gaussian, $q$ is one of
# variance $1/\tau$. Each axis then gives $\langle W\rangle^2/\langle W^2\rangle = \sqrt{\tau(2 - \tau)}$, and the
# effective share is
#
# $$\big(1 - (1 - \tau)^2\big)^{d/2} \approx e^{-d(1 - \tau)^2/2} .$$
#
# With a fixed $\tau$ it vanishes exponentially in $d$. The solver takes $1 - \tau = \min(0.4, \sqrt{1.3/d})$, which keeps
# about half of the points, or more, in any dimension.

# %% tags=["nbval-check-output"]
dims = np.array([4, 10, 50])
tau = 1 - np.minimum(0.4, np.sqrt(1.3 / dims))
W = np.exp(-(1 - tau) / 2 * rng.chisquare(dims, size=(100_000, len(dims))) / tau)  # u²/q, at points from q
effective, predicted = W.mean(0) ** 2 / (W**2).mean(0), (1 - (1 - tau) ** 2) ** (dims / 2)
as_derived = np.allclose(effective, predicted, atol=0.02) and effective.min() > 0.45
study.check("tempering keeps the predicted share of the points, about half or more", as_derived, at_any_size=True)
for d, power, share in zip(dims, tau, predicted):
    print(f"d = {d:2}: τ = {power:.2f}, effective share {share:.2f}")

# %% [markdown]
# ## Wells from Gaussians
#
# Neither walkers nor gradients find a deep well that they were not told of, so the wells come first. The minima of $w$
# are a poor guide: a Coulomb pole has none, a ripple has many, and the deepest well may be too narrow to hold a low
# mode. We minimise the energy of a Gaussian state instead, whose $u^2$ has the centre $m$ and the widths $\sigma_i$:
#
# $$E(m, \sigma) = \sum_i \frac{1}{4\sigma_i^2} + \langle w \rangle .$$
#
# It is finite at a pole, averages over ripples, and includes the zero-point energy. For $w = \omega^2x^2$ it is least at
# $1/\sigma^2 = 2\omega$, the spacing of the levels. So $1/\sigma_i^2$ estimates the *quantum* of each axis.
#
# Gaussians roll downhill in $E$, and a barrier keeps them off the walls. Where one comes to rest is a well. The first
# starts at the domain's centre, and one more in each piece of a `Region`. Then we scan $w$ along random rays from each new
# well. A dip on a ray lies beyond a hill, so further Gaussians start there, and at random points.
# [Notebook 10](10_your_own_problem.ipynb#How-far-the-search-for-wells-looks) says how far and how finely this looks.
#
# Two wells that only a low barrier parts are merged. If each well were an oscillator, its $E$ and its quanta would give
# a ladder of levels; we keep the wells that lie at most a quantum above the highest rung that we need. Unless the domain
# is a box, the axes are turned to the normal modes of the lowest well. That well also sets the units of length and energy.
#
# ## The network
#
# Each function is a sum over the wells,
#
# $$u_j = c \sum_m e^{J_m} f_{mj} .$$
#
# The cutoff $c$ is zero on a Dirichlet wall, so the wall holds exactly. The *envelope* $e^{J_m}$ carries the decay that
# all modes share, and the factor $f_{mj}$ carries a mode's nodes. In the well's own coordinates $s$, both $J_m$ and $f_{mj}$
# are linear read-outs of
#
# - six features of each axis: $s_i$, $s_i^2$ and two pairs of waves, whose sums in $J$ describe a separable ground state;
# - the domain's invariants, such as the distances between particles;
# - two hidden layers of gated units $a \tanh b$, for all that does not separate.
#
# The factors also read some products of orthogonal polynomials in the $s_i$, as an oscillator's excited states do. On
# `rl.Particles` a well has further envelopes, each of which holds some particles loosely; `own_exponents=False` switches
# these off, and changes nothing on other domains.
#
# One forward pass carries the value, the gradient and the Laplacian. Since $R$ is held fixed in the gradient, the backward
# pass goes through the values alone. The network is float32 and the small matrices are float64.
#
# ## The linear start
#
# Gradient descent is slow to find a mode that its start lacks. But without the hidden layers, the network can be fitted
# by linear algebra:
#
# 1. **The envelopes.** Each starts as its well's Gaussian. If $J$ changes by a small feature $\varphi$, the local energy
#    $Hu/u$ changes by $(H(u\varphi) - \varphi Hu)/u$, which is linear in $\varphi$. So least squares finds the change that
#    makes $Hu/u$ most nearly constant. We take up to eight such Newton steps.
# 2. **The factors.** The *wide basis* is each envelope times the features and up to a few hundred products. A
#    Rayleigh–Ritz solve in it gives the $k$ lowest functions, and enough *spare* ones to leave a gap above them.
# 3. **Training.** The hidden units join with read-outs of zero. The loss is $\theta_1 + \dots + \theta_k$ and a little of
#    the spare values. The optimiser is SOAP, as in [notebook 2](02_training.ipynb), with steps that shrink with the residual.
#    A step's noise could spoil a good start. So the learning rate begins small, and grows only while the residuals stay
#    near the start's or below. No step may move a normalised mode by more than 0.03, so that the walkers keep up.
#    The loss ignores a factor common to all $u_j$, so after each step we scale them back to a norm near one.
#
# Training ends early once the error bars meet the target, by default $2 \cdot 10^{-5}$ of the spectrum's scale. The first look
# comes after ten steps. Where a problem separates, the linear start is often the answer already, and training adds nothing.
#
# ## Results
#
# Twelve problems run with one seed each: eight with default settings, and four with only 1000 steps.
# The *rotated anharmonic* potential is
# $\|x\|^2 + \sum c_i (Rx)_i^4$ for a random rotation $R$: every coordinate couples to every other, yet the answer is a sum
# of one-dimensional levels.
#
# A problem with a known answer usually separates in some frame. That flatters this method, whose linear start is nearly
# the answer once it has found the frame. So we add the *correlated* problem, whose ground state
# $\exp\big(-\frac12\|x\|^2 - \frac12\sum \log\cosh(x_i - x_{i+1})\big)$ separates in none;
# [notebook 13](13_atoms_and_lattices.ipynb) is about such problems. The last four have other walls and coefficients. For
# $A = \rho = e^{\sum x_i}$, the substitution $u = v/\sqrt\rho$ gives $-\Delta v + \frac d4 v = \lambda v$.

# %%
problems = {  # name: the case and its tolerance
    "anharmonic_30": (cases.anharmonic(30, 4), 5e-4),
    "ball_20": (cases.ball(20, 21), 1e-5),
    "cube_50": (cases.cube(50, 1), 1e-4),
    "cube_square": (cases.cube(10, 11), 1e-5),
    "cube_exponential": (cases.cube(10, 11, "exp(2−t²)"), 1e-5),
    "ball_10": (cases.ball(10, 11), 1e-5),
    "anharmonic_10": (cases.anharmonic(10, 11), 2e-5),
    "correlated": (cases.correlated(10), 1e-4),
    "periodic": (cases.periodic(10, 11), 1e-3),
    "neumann": (cases.robin_cube(10, 11, 0), 5e-3),
    "robin": (cases.robin_cube(10, 11, 5), 5e-3),
    "weighted": (cases.weighted_cube(10, 11), 5e-3),
}
if study.smoke:
    problems = {name: problems[name] for name in ("cube_square", "anharmonic_10")}
default = study.size(rl.Subspace(), rl.Subspace(steps=5, width=8, evaluation_points=4096))
settings = dict.fromkeys(["correlated", "neumann", "robin", "weighted"], rl.Subspace(steps=1000))
known = {f"subspace_{name}_0": (case, settings.get(name, default)) for name, (case, _) in problems.items()}

# %% [markdown]
# Two more sets of runs serve the later sections: ten other problems with training cut short, and an ablation.

# %%
cut_short = [
    *[(cases.cube(4, 5), 100), (cases.ball(4, 5), 30), (cases.ball(12, 2), 100), (cases.anharmonic(4, 8), 10)],
    *[(cases.chain(5, 6), 100), (cases.correlated(4), 100), (cases.double_well(4, 4), 100)],
    *[(cases.periodic(4, 5), 100), (cases.robin_cube(4, 5, 5), 100), (cases.weighted_cube(5, 6), 10)],
]
for i, (case, steps) in enumerate(cut_short[: study.size(None, 1)]):
    known[f"subspace_short_{i}"] = case, study.size(rl.Subspace(steps=steps, evaluation_points=2**14), default)

ablation = {
    "everything": {},
    "usual estimator": {"estimator": "gradient"},
    "Adam for SOAP": {"optimizer": "adam"},
    "the given axes": {"normal_modes": False},
    "no tempering": {"adaptive": False},
}
brief, anharmonic = study.size(rl.Subspace(steps=300, evaluation_points=2**15), default), cases.anharmonic(10, 11)
for i, change in enumerate(ablation.values()):
    known[f"subspace_ablation_{i}"] = anharmonic, replace(brief, **change)

# %%
jobs = {name: Solve(case.problem, case.k, method, 0) for name, (case, method) in known.items()}
runs = study.runs(jobs)
ablated = {label: runs[f"subspace_ablation_{i}"] for i, label in enumerate(ablation)}
solved = {name: runs[f"subspace_{name}_0"] for name in problems}
worst = {name: case.worst(solved[name].eigenvalues) for name, (case, _) in problems.items()}
plots.Table(
    ["problem", "d", "k", "worst relative error", "tolerance", "steps taken", "time"],
    [
        [name, case.problem.domain.dim, case.k, worst[name], aim, int(solved[name].history["step"][-1])]
        + [f"{solved[name].record['seconds']:.0f} s"]
        for name, (case, aim) in problems.items()
    ],
    ".1e",
)

# %% tags=["nbval-check-output"]
study.verify({f"subspace_{name}_0": jobs[f"subspace_{name}_0"] for name in problems}, runs)

# %% [markdown]
# Errors are relative to each eigenvalue, or to the largest where the spectrum reaches zero. **The 20-D ball misses its
# tolerance**: twenty of its levels are equal, and sampling noise spreads them apart.
#
# On the left below is the Gaussian example. On the right is the same effect in training, from a linear start that is
# nearly the answer. The usual estimator's noise spoils that start. The residual estimator leaves it nearly as it was.

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8))
for name, label, marker in zip(["residual", "usual"], ["everything", "usual estimator"], plots.MARKERS):
    left.loglog(a - 1, noise[name], marker=marker, label=f"{name} estimator")
    history = ablated[label].history
    right.semilogy(history["step"], (history["residuals"] ** 2).mean(1), marker=marker)
left.set(xlabel="distance from the ground state, $a - 1$", ylabel="standard deviation on 512 points")
right.set(xlabel="step", ylabel="mean variance of $Hu/u$", title="rotated anharmonic, d = 10")
left.legend()
study.figure(
    fig, "subspace_variance", "The residual estimator's noise vanishes near the solution; the usual one's does not."
)

# %% [markdown]
# ## Beside the paper
#
# These are the paper's four problems, as plotted. Each point is the distance of one eigenvalue from the exact Dirichlet
# value. `Penalized` is the run of [notebook 4](04_cube.ipynb) or [5](05_ball.ipynb): raw, as the published values are,
# and after its bias correction. With the *factor* of [notebook 15](15_size_and_dimension.ipynb), which is not in the paper,
# it imposes the wall exactly and has no such bias. Nor has `Subspace`. All four problems separate,
# which suits its network; a one-dimensional solve, which gives our exact values, beats all of these by far.

# %%
shared = {name: case for name, case in paper.HIGH_DIMENSIONAL.items() if name in problems}
penalized = study.runs({name: case.run(profile) for name, case in shared.items()}, borrowed=True)
factor = rl.Penalized(boundary_penalty=math.inf, **study.size({}, paper.SMOKE))
with_factor = study.runs({f"factor_{name}": Solve(case.problem, 3, factor) for name, case in shared.items()})
published = study.read("published.json")
estimates = {
    "published (3 modes, V100)": {name: np.array(published[name]["values"]) for name in shared},
    "Penalized (3 modes)": {name: penalized[name].eigenvalues for name in shared},
    "Penalized, corrected": {name: penalized[name].corrected_eigenvalues for name in shared},
    "Penalized, with the factor": {name: with_factor[f"factor_{name}"].eigenvalues for name in shared},
    "Subspace (11 or 21 modes)": {name: solved[name].eigenvalues for name in shared},
}
fig, ax = plt.subplots(figsize=(8, 4))
for shift, (label, values), marker in zip(np.linspace(-0.3, 0.3, 5), estimates.items(), plots.MARKERS):
    misses = [abs(v / shared[name].spectrum(len(v)) - 1) for name, v in values.items()]
    places = np.concatenate([np.full(len(miss), i + shift) for i, miss in enumerate(misses)])
    ax.semilogy(places, np.concatenate(misses), marker, alpha=0.7, label=label)
ax.set(xticks=range(len(shared)), xticklabels=[name.replace("_", ", ") for name in shared], xlabel="problem")
ax.set(ylabel="relative error of each eigenvalue")
fig.legend(loc="outside upper center", ncols=2)
caption = (
    "Errors on the paper's four problems: near 1e-2 as published and as reproduced, and 2e-5 or less with Subspace."
)
study.figure(fig, "subspace_and_paper", caption)

# %% tags=["nbval-check-output"]
for (name, case), run in zip(shared.items(), with_factor.values()):
    is_close = np.allclose(run.eigenvalues, case.spectrum(), rtol=2e-3)
    study.check(f"{name}: with the factor, Penalized converges, to within 2e-3", is_close and run.converged)

# %% [markdown]
# ## Error bars
#
# The final values come from points that training never used. `errors` is the sum of four parts, which `details` lists:
#
# - **Integration:** three standard errors, from the scatter between 32 groups of walkers. The groups are independent
#   however slowly each walker moves. The pull of the most extreme group is added, for a tail that the sample has hardly met.
# - **Approximation:** expand the error of a mode in eigenfunctions, $\sum c_m \phi_m$. Then $\theta - \lambda = \sum c_m^2
#   (\lambda_m - \lambda)$ while $\|r\|^2 \approx \sum c_m^2 (\lambda_m - \lambda)^2$, so $\theta - \lambda \approx \|r\|^2/E$
#   for a mean excitation energy $E$. This is at least the gap to the first mode outside the trained space, and at most
#   what the roughness of $r$ allows. We take the geometric mean of the two. A Neumann or Robin wall adds a like term for
#   what is left of $\partial_n u + \alpha u$. No residual shows a skipped mode, so we also add twice what a Rayleigh–Ritz
#   solve gains when the wide basis's products join the trained functions.
# - **Arithmetic:** what float32 may do, $3 \cdot 10^{-7}$ of the levels' spacing.
# - **A potential that falls away** far from its well is held up there, and three times the energy that this adds is
#   counted, as `window_error`. It is zero for every problem here.
#
# The form $\int u\,Hu$ is no upper bound if the walkers miss a part of $u$. So each value is compared with two others: the
# usual form on further points, and the last values of training. If it differs from either by more than its bar and six
# of the other's standard deviations, the result is flagged.
#
# The bars are estimates and not proofs, so we test them on every run of this notebook. What counts is the converged runs,
# whose values a user would believe. A flagged run has a large bar, which covers easily, so those stand apart.

# %%
true = {name: case.miss(runs[name]) / runs[name].record["scale"] for name, (case, *_) in known.items()}
bars = {name: run.errors / run.record["scale"] for name, run in runs.items()}
converged = [name for name in known if runs[name].converged]
groups = {
    "converged, default settings": [name for name in converged if known[name][1] is default],
    "converged, cut short or ablated": [name for name in converged if known[name][1] is not default],
    "flagged": [name for name in known if name not in converged],
}
groups = {group: names for group, names in groups.items() if names}
ratios = {group: np.concatenate([bars[name] / true[name] for name in names]) for group, names in groups.items()}
rows = [[g, len(groups[g]), len(r), f"{(r >= 1).mean():.1%}", np.nanmedian(r), np.nanmin(r)] for g, r in ratios.items()]
plots.Table(["", "runs", "eigenvalues", "covered", "median of bar / true error", "least"], rows, ".3g")

# %%
fig, ax = plt.subplots(figsize=(6.4, 5))
for (group, names), marker in zip(groups.items(), plots.MARKERS):
    points = [np.concatenate([column[name] for name in names]) for column in (true, bars)]
    ax.loglog(*points, marker, markersize=4, alpha=0.6, label=group)
span = np.array([1e-8, 0.1])
ax.plot(span, span, "k-", linewidth=1, label="bar = true error")
ax.plot(span, 30 * span, "k:", linewidth=1, label="bar = 30 × true error")
ax.set(xlabel="true error / scale", ylabel="error bar / scale")
ax.legend(loc="lower right")
study.figure(
    fig, "subspace_calibration", "Each eigenvalue's error bar against its true error. Above the solid line it covers."
)

# %% [markdown]
# ## Random problems
#
# The problems above are few, and we chose them. So `make sweep` draws 100 problems in up to 20 dimensions, from 22 families,
# with random coefficients, walls and units and with k up to about 10. About half do not separate into one-dimensional
# problems: lattices, coupled pairs, particles, regions and far second wells. Some have wells many kT apart, or a region in
# several pieces. No reference uses the solver. To save time, each run has only 1000 steps on one core, except on the
# boxes with k near 10, where a slow drift would show. An eigenvalue's *ratio* is its error over its bar, to which we add
# the reference's own uncertainty. The table says how many of them the stored run has, from the first on. We mended the
# solver on problems of these families. To draw others, run
# `python -m tests.sweep --high --steps 1000 --first 100 --output build/others.json`.

# %%
counts = study.read("sweep_high.json")["counts"]
plots.Table(["", *counts], [[name, *(group[name] for group in counts.values())] for name in counts["all"]], ".3g")

# %% [markdown]
# ## What each ingredient buys
#
# We replace one ingredient at a time on the 10-D rotated anharmonic problem, at 300 steps. "No tempering" is $\tau = 1$:
# the walkers follow the modes' own density. The usual estimator serves in training only, and takes its gradient along
# one random direction at each point; all five runs are judged with the residual estimator. There is one seed for each
# bar, so read factors, not digits.

# %%
lost = {label: anharmonic.worst(run.eigenvalues) for label, run in ablated.items()}
fig, ax = plt.subplots(figsize=(8, 3.6))
plots.ablation(ax, lost, ablated)
ax.set(xlabel=f"worst relative error of {anharmonic.k} eigenvalues")
study.figure(fig, "subspace_ablation", "The error on the rotated anharmonic problem with each ingredient replaced.")

# %% [markdown]
# ## Conclusion
#
# One network and the trace of $M^{-1}K$ give all the modes. Gaussians find the wells, linear algebra gives the start, and
# walkers supply the points. Giving up the residual estimator, or the turn to normal modes, each costs more than a factor
# of three. The turn helps only as far as the potential nearly separates;
# [notebook 13](13_atoms_and_lattices.ipynb) shows what the method does where no frame helps. The runs with Adam and
# without tempering do not break down either, and one short run of each is too little to say what these two choices buy.

# %% tags=["nbval-check-output"]
study.check(
    "the residual estimator's noise falls with the distance, and the usual one's does not",
    abs(slopes["residual"] - 1) < 0.05 and abs(slopes["usual"]) < 0.05,
)
study.check(
    "every problem is converged, and all but the 20-D ball meet their tolerance",
    all(solved[name].converged and (worst[name] <= aim or name == "ball_20") for name, (_, aim) in problems.items()),
)
theirs = {
    name: abs(values / shared[name].spectrum() - 1).max()
    for name, values in estimates["published (3 modes, V100)"].items()
}
study.claim(
    "The paper's four problems, which separate",
    f"3 eigenvalues, up to {max(theirs.values()):.1%} off, mostly by the penalty's bias",
    f"11 or 21 eigenvalues, up to {max(worst[name] for name in shared):.1e} off (one seed)",
    "over 300 times closer",
    all(worst[name] < theirs[name] / 300 for name in shared),
    section="Beside the paper",
)

# %% tags=["nbval-check-output"]
trusted = np.concatenate([bars[name] / true[name] for name in converged] or [[np.nan]])
study.claim(
    "Error bars",
    "none",
    f"cover {(trusted >= 1).mean():.1%} of {len(trusted)} errors in {len(converged)} converged runs, at a median of "
    f"{np.median(trusted):.0f} times the error; {len(known) - len(converged)} more runs are flagged",
    "hold on these problems",
    all((ratio >= 1).mean() >= 0.95 and np.median(ratio) <= 30 for group, ratio in ratios.items() if group != "flagged")
    and trusted.min() > 0.1,
    section="Error bars",
)
swept = counts["all"]
study.claim(
    "Error bars on random problems above 3-D",
    "none",
    f"cover {swept['share covered']:.1%} of {swept['eigenvalues']} errors in {swept['converged']} converged runs, and the "
    f"worst error is {swept['worst ratio']:.1f} times its bar; {swept['flagged']} more runs are flagged",
    "hold",
    swept["share covered"] >= 0.99 and swept["worst ratio"] <= 3 and not swept["crashed"],
    section="Random problems",
)
broken = {label for label, error in lost.items() if not np.isfinite(error)}
study.check("no ablation breaks down", not broken)
costly = [label for label, error in lost.items() if error > 3 * lost["everything"]]
study.check(
    "the usual estimator and the given axes each cost more than a factor of three",
    {"usual estimator", "the given axes"} <= set(costly),
)
study.finish()

# %% [markdown]
# ## Try this
#
# - Add `"chain": (cases.chain(8, 9), 1e-4)` to `problems`. One run trains, and joins the
#   table and the test of the error bars.
# - Add `"narrow": {"width": 8}` at the end of `ablation`. A new bar appears. This problem separates once the axes are
#   turned, so it needs little of the hidden layers.
