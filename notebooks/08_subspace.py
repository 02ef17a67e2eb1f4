# %% [markdown]
# # 8. All modes from one network
#
# **How do all $k$ modes come from one network, to five or six digits, and with error bars?**
#
# The paper's method trains one network for each eigenvalue, has two penalties to tune, and stops near 1%. This notebook
# derives `Subspace`, our own method and the default of `rl.solve`. It is not in the paper. It rests on three ideas: one
# loss for all $k$ eigenfunctions, a form of its integrals whose noise vanishes at the solution, and a start that linear
# algebra finds. Here it works in $d = 4$ to 50 dimensions; [notebook 9](09_drums.ipynb) treats $d \le 3$.
#
# As in [notebook 1](01_penalized_form.ipynb), we want the lowest eigenvalues $\lambda_1 \le \dots \le \lambda_k$ of
# $H = -\Delta + w$. The solver knows the potential $w$ only as a function to call. An eigenvalue is also called a
# *level*, an eigenfunction a *mode*, and the lowest mode the *ground state*. The modes vanish on the *wall*, the
# domain's boundary. We write $\phi_j$ for the exact modes, with norm one, and keep $u_j$ for the functions that
# approximate them.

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
# Take any $k$ independent functions that vanish on the wall, and put them in a row, $U = (u_1, \dots, u_k)$. Their
# linear combinations are the *span* of $U$. Form the two $k \times k$ matrices
#
# $$M_{ij} = \int u_i u_j, \qquad K_{ij} = \int \nabla u_i \cdot \nabla u_j + w\,u_i u_j .$$
#
# The eigenvalues $\theta_1 \le \dots \le \theta_k$ of $M^{-1}K$ are the *Ritz values*. Each eigenvector holds the
# coefficients of a function in the span, its *Ritz function*. These are the span's approximations to the levels and the
# modes, and finding them is a *Rayleigh–Ritz solve*.
#
# The *Rayleigh quotient* of a function $u$ is its energy $\int |\nabla u|^2 + wu^2$ over $\int u^2$. By the min–max
# principle, $\lambda_j$ is the least, over all $j$-dimensional spaces of functions, of the largest quotient in the
# space. $\theta_j$ is the same least value, but over the spaces within the span only. So $\theta_j \ge \lambda_j$. The
# sum of a matrix's eigenvalues is its trace, and therefore
#
# $$\operatorname{tr}(M^{-1}K) \ge \lambda_1 + \dots + \lambda_k,$$
#
# with equality when $U$ spans the lowest $k$ modes. **This trace is our loss.** It depends on the span alone, so no
# penalty has to keep the $u_j$ normalised or orthogonal, and a repeated eigenvalue is no special case.
#
# To find its gradient, treat each function as a long column vector, so that $M = U^\top U$ and, after integrating by
# parts, $K = U^\top HU$. A small change $\delta U$ gives $\delta M = \delta U^\top U + U^\top \delta U$ and
# $\delta K = \delta U^\top HU + (HU)^\top \delta U$. Put these into
# $\delta(M^{-1}K) = M^{-1}(\delta K - \delta M\, M^{-1}K)$, and take the trace:
#
# $$\delta \operatorname{tr}(M^{-1}K) = 2 \operatorname{tr}\big(\delta U^\top R\, M^{-1}\big), \qquad R = HU - U M^{-1}K .$$
#
# So the gradient is $2RM^{-1}$. The *residual* $R$ is the part of $HU$ outside the span. If the $u_j$ are the Ritz
# functions, its columns are $r_j = Hu_j - \theta_j u_j$, by which each fails to be a mode. We check the upper bounds
# and the gradient with a random symmetric matrix for $H$.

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
# In high dimension we replace each integral by a mean over a *sample* of random points. Such a formula is an
# *estimator*, and its noise, the variance from sample to sample, sets the accuracy. The two forms of $K$ are equal as
# integrals, but give two estimators:
#
# - the *usual estimator* averages $\nabla u_i \cdot \nabla u_j + w\,u_i u_j$, as notebook 2 does;
# - the *residual estimator* averages $u_i\,Hu_j$.
#
# Suppose that the $u_j$ are exact modes, and let $\Lambda$ be the diagonal matrix of their levels. Then $HU = U\Lambda$
# holds *at every point*. So the residual estimator gives $K = M\Lambda$ on any sample, however small, and
# $M^{-1}K = \Lambda$ has no noise at all. Near the modes, its standard deviation is proportional to the residual. The
# usual estimator is noisy even at the solution.
#
# For an example take the *harmonic oscillator*, $w = \|x\|^2$, on $\mathbb R^{10}$. The function
# $u = e^{-\beta\|x\|^2/2}$ is its ground state for $\beta = 1$. Draw the points with a probability proportional to
# $u^2$. The two estimates of $\lambda_1$ are then the means of
#
# $$\frac{|\nabla u|^2}{u^2} + w = (1 + \beta^2)\|x\|^2 \qquad \text{and} \qquad \frac{Hu}{u} = 10\beta + (1 - \beta^2)\|x\|^2 .$$
#
# The second is the *local energy*, and it is constant at $\beta = 1$. We measure the standard deviation of both means,
# and plot it under [Results](#Results).

# %%
beta = 1 + np.geomspace(1e-4, 1, 9)
x2 = rng.chisquare(10, size=(400, 512, 1)) / (2 * beta)  # ‖x‖², for 400 samples of 512 points
noise = {"usual": ((1 + beta**2) * x2).mean(1).std(0), "residual": (10 * beta + (1 - beta**2) * x2).mean(1).std(0)}
slopes = {name: np.polyfit(np.log(beta - 1)[:5], np.log(deviation)[:5], 1)[0] for name, deviation in noise.items()}

# %% [markdown]
# ### Why $K$ is not symmetrised
#
# The exact $K$ is symmetric and the sampled one is not, so it is tempting to average it with its transpose. That would
# bring the noise back. On a sample even exact modes are not quite orthogonal, so $M$ has noise off its diagonal. In
# $M^{-1}K = M^{-1}M\Lambda$ this noise cancels; with $\frac12(M\Lambda + \Lambda M)$ for $K$ it does not. In one
# dimension the oscillator's first modes are $e^{-x^2/2}$ times $1$, $x$ and $2x^2 - 1$, with the levels 1, 3 and 5. We
# try them on only twenty points.

# %% tags=["nbval-check-output"]
x, levels = rng.normal(size=(20, 1)), np.array([1, 3, 5])
modes = np.hstack([x**0, x, 2 * x**2 - 1]) * np.exp(-(x**2) / 2)
M, K = modes.T @ modes, modes.T @ (modes * levels)
as_sampled, symmetrised = np.sort(linalg.eigvals(K, M).real), linalg.eigvalsh((K + K.T) / 2, M)
as_claimed = np.allclose(as_sampled, levels) and not np.allclose(symmetrised, levels)
study.check("the sampled K gives the exact levels, and the symmetrised one does not", as_claimed, at_any_size=True)

# %% [markdown]
# So the solver keeps $K$ as sampled. It combines the $u_j$ until $M$ is the identity and $K$ is upper triangular, and
# reads the Ritz values off the diagonal. Why upper? The entries below the diagonal are the means of $u_i\,Hu_j$ for
# $i > j$. There $H$ acts on the lower function of the two, so their noise comes from that one's residual. A poor
# function high in the spectrum therefore passes no noise down to a good one.
#
# ## Walkers and tempering
#
# **Where should the points lie?** In high dimension a mode fills a tiny part of its domain, and uniform points miss it.
# So we draw $N$ points from a probability density proportional to a function $q(x)$ that is large where the modes are.
# To undo this preference, each term of a mean is divided by $q$:
#
# $$M_{ij} \approx \frac{\int q}{N} \sum_{\text{points } x} \frac{u_i(x)\,u_j(x)}{q(x)},$$
#
# and likewise for $K$. We do not know $\int q$, but it cancels in $M^{-1}K$.
#
# **How are they drawn?** We can only evaluate $q$, so we use the Metropolis method. A *walker* is a point that moves by
# random steps. From its place $x$ it proposes a place $x'$, and goes there with a probability that favours a larger
# $q$; otherwise it stays. After enough steps, its place is a draw from $q$. The solver keeps about two thousand
# independent walkers, which move on as the network trains.
#
# Blind proposals must be short in high dimension, or nearly all are refused. So ours are guided by a rough model $g(x)$
# of $q$: a sum of bell-shaped densities, fitted to the walkers, with one for each region in which the modes live. The
# proposals are such that, if all were accepted, the walkers would be distributed as $g$. Accepting with the probability
#
# $$\min\Big(1,\ \frac{q(x')/g(x')}{q(x)/g(x)}\Big)$$
#
# corrects $g$ to $q$. Where the model is good this is near one, even for a long step or a jump to another region.
#
# **Which $q$?** From here on, let the $u_j$ be the Ritz functions. The obvious choice is $\sum_j u_j^2$. But the local
# energy is furthest from constant in the *tails*, far out where the functions are small, and that choice puts few
# points there. So we *temper* it: we raise it to a power $\tau < 1$, which flattens it.
#
# $$q = \Big(\sum_j s_j\,u_j^2\Big)^{\tau} .$$
#
# The numbers $s_j$ set each function's share of the points. One with a larger residual has noisier integrals, and gets
# more.
#
# Tempering has a price. Take a single function $u$. Its Ritz value is the mean of the local energy with the *weights*
# $W = u^2/q$, and for $\tau < 1$ these are uneven. A weighted mean of $N$ values is as noisy as a plain mean of
# $N \langle W\rangle^2/\langle W^2\rangle$ values, where $\langle\cdot\rangle$ is the mean over the points. So only the
# fraction $\langle W\rangle^2/\langle W^2\rangle$ of the points is *effective*. For $u^2 = e^{-x^2/2}$ in one
# dimension, $q = e^{-\tau x^2/2}$, and Gaussian integrals give $\langle W\rangle = \sqrt\tau$ and
# $\langle W^2\rangle = \sqrt{\tau/(2 - \tau)}$. The fraction is $\sqrt{\tau(2 - \tau)}$. In $d$ dimensions the axes
# multiply, and it is
#
# $$\big(1 - (1 - \tau)^2\big)^{d/2} \approx e^{-d(1 - \tau)^2/2} .$$
#
# With a fixed $\tau$ it would vanish exponentially in $d$. So the solver lets $1 - \tau$ shrink like $1/\sqrt d$, which
# keeps about half of the points, or more, in any dimension. We check this with its own values of $\tau$.

# %% tags=["nbval-check-output"]
dims = np.array([4, 10, 50])
tau = 1 - np.minimum(0.4, np.sqrt(1.3 / dims))
W = np.exp(-(1 - tau) / 2 * rng.chisquare(dims, size=(100_000, len(dims))) / tau)  # u²/q, at points from q
effective, predicted = W.mean(0) ** 2 / (W**2).mean(0), (1 - (1 - tau) ** 2) ** (dims / 2)
as_derived = np.allclose(effective, predicted, atol=0.02) and effective.min() > 0.45
study.check("tempering keeps the predicted fraction of the points, about half or more", as_derived, at_any_size=True)
for d, power, fraction in zip(dims, tau, predicted):
    print(f"d = {d:2}: τ = {power:.2f}, effective fraction {fraction:.2f}")

# %% [markdown]
# ## Wells from Gaussians
#
# The low modes live in the *wells* of the potential: valleys of $w$, which hills called *barriers* keep apart. The
# walkers go only where the network's functions are large, and the network learns only where the walkers go. Neither
# would find a distant well, so the solver looks for the wells first.
#
# **What counts as a well.** The minima of $w$ are a poor guide. The attraction $-1/\|x\|$ has no minimum, a rippled
# potential has many, and the deepest may be too narrow to hold a low mode. So we probe $w$ with a *Gaussian*: a
# function $u$ whose square is a normal density, with a centre $\mu$ and a standard deviation, or *width*, $\sigma_i$
# along each axis. Its Rayleigh quotient is
#
# $$E(\mu, \sigma) = \sum_i \frac{1}{4\sigma_i^2} + \int w\,u^2 .$$
#
# The first term is $\int |\nabla u|^2$, the cost of being narrow. The second is an average of $w$, which smooths
# ripples away and is finite for that attraction. To the solver, a well is a local minimum of $E$ over $\mu$ and
# $\sigma$.
#
# The minimum also tells how far apart the well's levels lie. For the oscillator $w = \omega^2x^2$ in one dimension,
# with a constant $\omega$, the levels are $\omega, 3\omega, 5\omega, \dots$ Here $E = 1/(4\sigma^2) + \omega^2\sigma^2$
# is least at $1/\sigma^2 = 2\omega$, which is just their spacing. So in any well we take $1/\sigma_i^2$ as the spacing
# of the levels along axis $i$.
#
# **The search.**
#
# 1. Start a Gaussian at the domain's centre, and one in each piece of a domain that has several. Move each downhill in
#    $E$ until it rests. A term that grows near the wall keeps it inside.
# 2. From each new well, evaluate $w$ along random straight lines. Where $w$ rises and then falls again, the line has
#    crossed a barrier. Start further Gaussians in the dips beyond, and at random points.
# 3. Merge two wells if their Gaussians overlap much, or if the barrier between them is low.
# 4. Guess the lowest levels, by taking each well for an oscillator that has its $E$ and its spacings. Drop a well whose
#    $E$ is more than a spacing above all the levels that we need. Go back to step 2 while a new well remains.
#
# No such search is complete. [Notebook 10](10_your_own_problem.ipynb#How-far-the-search-for-wells-looks) says how far
# and how finely this one looks.
#
# **The frame.** A *frame* is a choice of coordinate axes. A problem *separates* in a frame if it splits there into
# one-dimensional problems, as when $w$ is a sum of functions of one coordinate each. Its modes are then products, and
# its levels are sums. Near its bottom a smooth well is quadratic, so it nearly separates along the eigenvectors of the
# matrix of second derivatives of $w$. The solver turns its frame to these *principal axes* of the lowest well, which
# mechanics calls normal modes. On a box it keeps the given axes, which fit the wall.
#
# ## The network
#
# One network gives all the $u_j$. Each is a sum with one term for each well $m$:
#
# $$u_j(x) = c(x) \sum_m e^{J_m(x)} f_{mj}(x) .$$
#
# - The *cutoff* $c$ is a fixed function that is zero on the wall, such as $\prod_i x_i(1 - x_i)$ on the unit cube. So
#   the boundary condition holds exactly, without a penalty or its bias.
# - The *envelope* $e^{J_m}$ is the decay away from well $m$, which all modes share.
# - The *factor* $f_{mj}$ gives function $j$ its own shape there, with its changes of sign.
#
# The oscillator's modes above have this form, with $J = -x^2/2$ and the factors $1$, $x$ and $2x^2 - 1$. (For atoms, as
# in [notebook 13](13_atoms_and_lattices.ipynb), a well has several terms, whose envelopes decay at different rates.)
#
# Each well has its own coordinates $y_i$, measured from its centre, along the frame's axes, and in its widths. Both
# $J_m$ and $f_{mj}$ are *read-outs*: linear combinations, with trained coefficients, of the following functions.
#
# - *Features*, which are fixed. For each axis they are $y_i$, $y_i^2$, two sines and two cosines. Their sum in $J_m$
#   makes the envelope a product over the axes, as the ground state of a problem that separates is. Some domains add
#   their own, such as the squared radius in a ball, or the distances between particles.
# - *Products* of one polynomial in each $y_i$, as in the oscillator's higher modes. These are fixed too, and only the
#   factors use them.
# - Two *hidden layers* of *gated units*, for all that does not separate. Such a unit forms two trained linear
#   combinations $z$ and $z'$ of its inputs, with constant terms, and returns $z \tanh z'$. The first layer's inputs are
#   the $y_i$, their squares and the domain's own features. The second's are the first's units.
#
# Each layer passes on its gradient and its Laplacian with its value, so one pass through the network gives $HU$, and
# with it $R$. The loss's gradient, $2RM^{-1}$, is then passed back through the values $U$ alone.
#
# ## The linear start
#
# Gradient descent is slow to find a mode that its start lacks. But without the hidden layers, the network can be fitted
# by linear algebra. The first two of these three steps are the *linear start*.
#
# 1. **Fit the envelopes.** Each begins as its well's Gaussian, and should become its ground state, whose local energy
#    is constant. Let $u = c\,e^{J_m}$. Adding a small combination $h$ of the features to $J_m$ turns $u$ into $u + uh$,
#    and changes $Hu/u$ by $(H(uh) - h\,Hu)/u$. That is linear in $h$, so least squares finds the $h$ that makes the
#    local energy most nearly constant. We repeat this a few times.
# 2. **Fit the factors.** Multiply each such $u$ by each feature, and by each of up to a few hundred products. These
#    functions are the *wide basis*. A Rayleigh–Ritz solve in their span gives the first $u_j$. We keep the lowest $k$,
#    and a few *spare* ones, because a mode is hard to tell from a close one just above it unless the span holds both.
# 3. **Train.** The hidden units join the read-outs with coefficients of zero, so that the start is unchanged. The loss
#    is $\theta_1 + \dots + \theta_k$, plus a small multiple of the spare Ritz values. The optimiser is SOAP, the
#    variant of Adam from [notebook 2](02_training.ipynb#The-training-loop) that takes curvature into account. Its steps
#    shrink with the residual, so that their noise does not spoil a good start.
#
# The settings are in the [reference](library.rst), under `Subspace`. The docstrings of `ritzlib/subspace/sampled/` give
# the details of each step.
#
# **When to stop.** Each Ritz value gets an *error bar*, an estimate of its error that we derive [below](#Error-bars).
# Bars are measured against the spectrum's *scale*: the larger of $|\lambda_1|$ and $|\lambda_k|$, or the gap from
# $\lambda_1$ to the next higher level if that is larger still. Training ends when its steps are used up, or sooner if
# all bars are below $2 \cdot 10^{-5}$ of the scale. Where a problem separates, the linear start is often that good
# already, and training ends at the first test, after ten steps. A result is *flagged* if a bar stays above 1% of the
# scale, or if the solver has another reason to doubt it. Otherwise it is *converged*.
#
# ## Results
#
# Four of our test problems need more than we have derived. The library solves
#
# $$-\operatorname{div}(A\nabla u) + wu = \lambda\rho u,$$
#
# with a *diffusion coefficient* $A(x) > 0$ and a *mass density* $\rho(x) > 0$, which so far were both 1. Then $Hu$ is
# the left side divided by $\rho$, and each integral over the domain carries $\rho$. A wall may also have the Robin
# condition $\partial_n u + \alpha u = 0$ of notebook 1, with a constant $\alpha$ in place of $\varepsilon_1$; for
# $\alpha = 0$ it is a *Neumann* wall. There the cutoff does not vanish, and integration by parts adds an integral over
# the wall to $K$. On a *periodic* box, opposite sides are joined.
#
# Here are the twelve problems. A number in a name is $d$, which is otherwise 10. The modes vanish on the wall, unless
# the table says otherwise.
#
# | Name | Domain | Coefficients |
# |:--|:--|:--|
# | `cube_square`, `cube_50` | unit cube | $w = \pi^2 \lVert x\rVert^2$ |
# | `cube_exponential` | unit cube | $w = \sum_i \exp(2 - x_i^2)$ |
# | `ball_10`, `ball_20` | unit ball | $w = 0$ |
# | `anharmonic_10`, `anharmonic_30` | $\mathbb R^d$ | $w = \lVert x\rVert^2 + \sum_i \kappa_i (Qx)_i^4$, with a random rotation $Q$ and $\kappa_i$ from 0.1 to 0.5 |
# | `correlated` | $\mathbb R^d$ | $w = \lVert\nabla S\rVert^2 - \Delta S + d$, with the $S$ below |
# | `periodic` | periodic box of side $2\pi$ | $w = \sum_i \cos x_i$ |
# | `neumann`, `robin` | unit cube, with $\alpha = 0$ or $5$ | $w = 0$ |
# | `weighted` | unit cube | $w = 0$ and $A = \rho = \exp \sum_i x_i$ |
#
# We know their exact levels because all but one separate: the cubes and the box along their axes, and the balls in
# polar coordinates. The *rotated anharmonic* problem couples every coordinate to every other, yet separates in the
# coordinates $Qx$. The solver is not told $Q$.
#
# Problems that separate flatter this method, whose linear start is nearly the answer once it has found the frame. So we
# add the *correlated* problem, which separates in no frame; [notebook 13](13_atoms_and_lattices.ipynb) has more of that
# kind. Its $w$ is made so that the ground state is $e^{-S}$, with $\lambda_1 = d$, where
#
# $$S = \tfrac12\|x\|^2 + \tfrac12\sum_i \log\cosh(x_i - x_{i+1}), \qquad x_{d+1} = x_1 .$$
#
# Each problem runs with one seed: eight with the default settings, and four with at most 1000 steps. Its *tolerance* is
# the relative error that we ask of it here. The solver is not told that either.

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
# Two more sets of runs serve the later sections. Ten problems in 4 to 12 dimensions have their training cut short, to
# test the error bars on poor results. Two of them are new: the `chain` of coupled oscillators,
# $w = \|x\|^2 + 0.4\sum_{i<d} x_i x_{i+1}$, and the `double_well`, $w = \|x\|^2 + (Qx)_1^4 - 5(Qx)_1^2$. The other set
# is an *ablation*: runs that each replace one ingredient of the method.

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
# Each error is relative to its own level, or to the largest in size where $\lambda_1 \le 0$. **The 20-D ball misses its
# tolerance**: twenty of its levels are equal, and sampling noise spreads them apart. The 10-D ball has ten such levels,
# and with some seeds it just misses too.
#
# The next figure compares the two estimators. On the left is the oscillator's $u = e^{-\beta\|x\|^2/2}$ from above. On
# the right each estimator trains the network, from a linear start that is nearly the answer. The usual estimator's
# noise spoils that start. The residual estimator leaves it nearly as it was.

# %%
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8))
for name, label, marker in zip(["residual", "usual"], ["everything", "usual estimator"], plots.MARKERS):
    left.loglog(beta - 1, noise[name], marker=marker, label=f"{name} estimator")
    history = ablated[label].history
    right.semilogy(history["step"], (history["residuals"] ** 2).mean(1), marker=marker)
left.set(xlabel=r"distance from the ground state, $\beta - 1$", ylabel="standard deviation on 512 points")
left.set(title="harmonic oscillator, d = 10")
right.set(xlabel="step", ylabel=r"mean squared residual $\|r_j\|^2$", title="rotated anharmonic, d = 10")
left.legend()
study.figure(
    fig, "subspace_variance", "The residual estimator's noise vanishes near the solution; the usual one's does not."
)

# %% [markdown]
# ## Beside the paper
#
# The paper's four problems in high dimension are our two 10-D cubes and the two balls. The figure shows the error of
# each eigenvalue, for five ways to compute it:
#
# - the values that the paper publishes;
# - `Penalized`, the paper's method, as [notebooks 4](04_cube.ipynb) and [5](05_ball.ipynb) run it;
# - the same runs, corrected for the boundary penalty's bias as in notebook 1;
# - `Penalized` with a cutoff $c$ in place of that penalty, and so without the bias, for as many steps. This is not in
#   the paper; [notebook 15](15_size_and_dimension.ipynb) studies it, and calls $c$ "the factor";
# - `Subspace`, from the table above.
#
# All four problems separate, which suits the network of `Subspace`. Solving their one-dimensional problems, which gives
# our exact values, beats all five by far.

# %%
shared = {name: case for name, case in paper.HIGH_DIMENSIONAL.items() if name in problems}
earlier = {name: case.run(profile, evaluation_points=2**20) for name, case in shared.items()}
penalized = study.runs(earlier, borrowed=True)
sizes = {name: study.size({"steps": case.run("standard").method.steps}, paper.SMOKE) for name, case in shared.items()}
cutoff = {name: rl.Penalized(boundary_penalty=math.inf, **sizes[name]) for name in shared}
with_cutoff = study.runs({f"factor_{name}": Solve(case.problem, 3, cutoff[name]) for name, case in shared.items()})
published = study.read("published.json")
estimates = {
    "published (3 modes)": {name: np.array(published[name]["values"]) for name in shared},
    "Penalized (3 modes)": {name: penalized[name].eigenvalues for name in shared},
    "Penalized, corrected": {name: penalized[name].corrected_eigenvalues for name in shared},
    "Penalized, with a cutoff": {name: with_cutoff[f"factor_{name}"].eigenvalues for name in shared},
    "Subspace (11 or 21 modes)": {name: solved[name].eigenvalues for name in shared},
}
fig, ax = plt.subplots(figsize=(8, 4))
for shift, (label, values), marker in zip(np.linspace(-0.3, 0.3, 5), estimates.items(), plots.MARKERS):
    misses = [abs(v / shared[name].spectrum(len(v)) - 1) for name, v in values.items()]
    places = np.concatenate([np.full(len(miss), i + shift) for i, miss in enumerate(misses)])
    ax.semilogy(places, np.concatenate(misses), marker, alpha=0.7, label=label)
ax.set(xticks=range(len(shared)), xticklabels=list(shared), xlabel="problem")
ax.set(ylabel="relative error of each eigenvalue")
fig.legend(loc="outside upper center", ncols=2)
caption = (
    "Errors on the paper's four problems: near 1e-2 as published and as reproduced, and under 1e-4 with Subspace. "
    "For each problem the five ways stand side by side."
)
study.figure(fig, "subspace_and_paper", caption)

# %% tags=["nbval-check-output"]
for (name, case), run in zip(shared.items(), with_cutoff.values()):
    is_close = np.allclose(run.eigenvalues, case.spectrum(), rtol=2e-3)
    study.check(f"{name}: with a cutoff, Penalized converges, to within 2e-3", is_close and run.converged)

# %% [markdown]
# ## Error bars
#
# The final Ritz values come from new points, which training never used. Each differs from its level for two main
# reasons: the integrals are sampled, and the span is not quite that of the modes. A result's `errors` holds the bars.
# Each is the sum of four parts, which its `details` lists.
#
# **1. Integration: the noise of the sample.** A walker's successive places are alike, so we cannot count them as
# independent points. But different walkers are independent. We split them into 32 groups, and each group estimates $K$
# and $M$ alone. The scatter between the groups gives the standard deviation of each Ritz value, and we count three of
# those. We add how far the most extreme group moves the mean, in case rare points matter that the sample has hardly
# met.
#
# **2. Approximation: what a better network would gain.** Expand a Ritz function in the exact modes,
# $u_j = \sum_i b_i \phi_i$, with $\sum_i b_i^2 = 1$. If it is close to $\phi_j$, then
#
# $$\theta_j - \lambda_j = \sum_i b_i^2\,(\lambda_i - \lambda_j), \qquad \|r_j\|^2 \approx \sum_i b_i^2\,(\lambda_i - \lambda_j)^2 .$$
#
# We want the first sum, and can measure the second. They differ by one gap $\lambda_i - \lambda_j$ in each term. So
#
# $$\theta_j - \lambda_j \approx \|r_j\|^2 / G,$$
#
# where $G$ is a mean gap from $\lambda_j$ up to the modes that are mixed into $u_j$. We do not know $G$, but can
# bracket it:
#
# - The Rayleigh–Ritz solve has removed from $u_j$ the other modes that the span holds. So $G$ is at least the gap to
#   the first level beyond those.
# - Higher modes oscillate faster, and $r_j$ magnifies each mode by its gap. So $G$ is at most about the amount by which
#   $\int|\nabla r_j|^2 / \int r_j^2$ exceeds the same ratio for $u_j$.
#
# We take the geometric mean of the two. A Neumann or Robin wall adds a like term for what is left of
# $\partial_n u_j + \alpha u_j$ there.
#
# One error leaves no residual: if the span holds $\phi_1$ and $\phi_3$ exactly but skips $\phi_2$, then $R = 0$ and yet
# $\theta_2 = \lambda_3$. So we make one more Rayleigh–Ritz solve, in which the wide basis's products join the trained
# functions. If that lowers a Ritz value, we add twice the drop. The same solve estimates the first level beyond the
# span.
#
# **3. Arithmetic: rounding.** The network computes with about seven digits, so we add a few parts in $10^7$ of the
# levels' spacing.
#
# **4. A change to the potential**, which `details` calls `window_error`. A potential such as $x^2 - x^3/20$ falls
# without end beyond a barrier, and has no lowest level. The solver then keeps $w$ from falling far out, to find the
# well's own levels, and counts what this changes. That part is zero for every problem here.
#
# The modes have sampling noise too. Their norms and overlaps come from the walkers, so a result's `eigenfunctions` are
# orthonormal only to a percent or two.
#
# **A cross-check.** If the walkers miss a region where $u_j$ is large, the residual estimator can be wrong, even too
# low, without any scatter to show it. So each Ritz value is compared with the usual estimator on further points, and
# with the last values of training. If it differs from either by more than its bar and that one's noise allow, the
# result is flagged.
#
# The bars are estimates and not proofs, so we test them on every run of `Subspace` above. A bar *covers* if it is at
# least the true error. What counts is the converged runs, whose values a user would believe. A flagged run has warned
# its user, and its bars need not cover, so those runs stand apart.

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
# The problems above are few, and we chose them. So `make sweep` draws 100 problems in up to 20 dimensions, from 22
# families, with random coefficients, walls and physical units, and with $k$ up to about 10. About half do not separate.
# Some have a distant second well, a very high barrier, or a domain in several pieces. To save time, each run has only
# 1000 steps on one core, except for one family of boxes with $k$ near 10, which tests long runs.
#
# Each problem has *reference* values, which are found without our solver and have a small uncertainty of their own. An
# eigenvalue's *ratio* is its distance from the reference, over the sum of its bar and that uncertainty. It counts as
# covered if the ratio is at most 1. Only converged runs give eigenvalues to the table, and errors are relative to the
# scale.
#
# We mended the solver on other problems of the same families, and on none of these. But a draw that shows a fault leads
# to a repair and a new draw, and this one is the third, so rare faults may well remain. Problems of another kind may fare
# worse. To draw more, run `python -m tests.sweep --high --steps 1000 --first 400000 --output build/others.json`.

# %%
counts = study.read("sweep_high.json")["counts"]
plots.Table(["", *counts], [[name, *(group[name] for group in counts.values())] for name in counts["all"]], ".3g")

# %% [markdown]
# ## What each ingredient buys
#
# The ablation solves the 10-D rotated anharmonic problem in at most 300 steps. "Everything" is the whole method, and
# each other run replaces one ingredient:
#
# - **Usual estimator:** training uses it in place of the residual estimator, with $\nabla u$ taken along one random
#   direction at each point. The final values of all five runs come from the residual estimator.
# - **Adam for SOAP:** the optimiser is the paper's.
# - **The given axes:** the frame is not turned to the principal axes.
# - **No tempering:** $\tau = 1$.
#
# Each run has one seed, so only large differences mean anything.

# %%
lost = {label: anharmonic.worst(run.eigenvalues) for label, run in ablated.items()}
fig, ax = plt.subplots(figsize=(8, 3.6))
plots.ablation(ax, lost, ablated)
ax.set(xlabel=f"worst relative error of {anharmonic.k} eigenvalues")
study.figure(fig, "subspace_ablation", "The error on the rotated anharmonic problem with each ingredient replaced.")

# %% [markdown]
# ## Conclusion
#
# One network and the trace of $M^{-1}K$ give all the modes. Gaussians find the wells, linear algebra gives the start,
# and walkers supply the points. The residual and the scatter between walkers give error bars, which cover the errors of
# converged runs here.
#
# Giving up the residual estimator, or the turn to the principal axes, each makes the error more than three times as
# large. The turn helps only as far as the potential nearly separates; [notebook 13](13_atoms_and_lattices.ipynb) shows
# what the method does where no frame helps. The runs with Adam and without tempering still give an answer, and one
# short run of each is too little to say what SOAP and tempering buy.

# %% tags=["nbval-check-output"]
study.check(
    "the residual estimator's noise falls with the distance, and the usual one's does not",
    abs(slopes["residual"] - 1) < 0.05 and abs(slopes["usual"]) < 0.05,
)
study.check(
    "every problem is converged, and all but the two balls meet their tolerance",
    all(solved[name].converged and (worst[name] <= aim or "ball" in name) for name, (_, aim) in problems.items()),
)
theirs = {
    name: abs(values / shared[name].spectrum() - 1).max() for name, values in estimates["published (3 modes)"].items()
}
study.claim(
    "The paper's four problems, which separate",
    f"3 eigenvalues, up to {max(theirs.values()):.1%} off, mostly by the penalty's bias",
    f"11 or 21 eigenvalues, up to {max(worst[name] for name in shared):.1e} off (one seed)",
    "over 100 times closer",
    all(worst[name] < theirs[name] / 100 for name in shared),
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
# - Add `"8 units": {"width": 8}` at the end of `ablation`. One run trains, with 8 units in each hidden layer in place
#   of 64, and joins the last figure. This problem separates once the frame is turned, so it needs little of the hidden
#   layers.
