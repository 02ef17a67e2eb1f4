# %% [markdown]
# # 7. The error bound
#
# **What does the paper's error bound promise, and does its proof hold?**
#
# The method minimises a loss whose integrals are replaced by means over a *sample* of $n$ random points. Suppose that a
# network reaches that minimum exactly, in $d$ dimensions, with the penalties $\varepsilon_1$ and $\varepsilon_2$ of
# [notebook 1](01_penalized_form.ipynb). Its *depth* $D$ counts its layers, the output included, and its *width* $W$ the
# units in its widest layer. A *unit* applies $\max(z, 0)$, called ReLU, or its square, ReLU², to an affine function $z$
# of the layer before. The network's $k$-th eigenvalue $\hat\lambda_k$ depends on the sample. The main theorem bounds
# its error, in the mean $\mathbb E$ over all samples:
#
# $$\mathbb E\,|\hat\lambda_k - \lambda_k| \lesssim \frac1{\varepsilon_1} + \upsilon^{1/2}, \qquad
# \upsilon = \underbrace{(DW)^{-2(m-2)/d}}_{\text{approximation}}
# + \underbrace{(\varepsilon_1+\varepsilon_2)\,\frac{D^2W\sqrt{D+\log W}}{\sqrt n}}_{\text{statistics}} .$$
#
# The sign $\lesssim$ means "at most, up to constants and logarithms". The eigenfunction's error is bounded by
# $\upsilon^{1/4}$. The number $m$ is the problem's *smoothness*: the boundary has $m$ continuous derivatives and the
# potential $m-1$, with $m > \max(2, d/2-2)$. The term $1/\varepsilon_1$ is the bias of notebook 1. The approximation
# term is how closely the best such network can match the eigenfunction, and the statistical term is the price of
# sampling.
#
# The paper's appendix derives the statistical term, and the first half of this notebook follows it. The sampling error
# of the loss is bounded by how well networks can fit noise; that, by how many different networks there are; and that,
# by counting the signs of polynomials. The second half measures the errors of trained networks, and their *rate*: the
# power of $n$ with which they fall.
#
# ## The appendix at a glance
#
# This table is a map, for a reader who has the paper at hand. Each term in it is defined in the section that it links
# to.
#
# | In the paper | What it is about | Finding | Stated and checked in |
# |:--|:--|:--|:--|
# | Definition 4.1 | how well a class fits noise | | [Rademacher complexity](#Rademacher-complexity) |
# | Lemma 6.1 | applying a Lipschitz map | false as printed; needs $\psi(x,0)=0$ and a factor 2 | [Contraction](#Contraction) |
# | Lemma 4.1 | the sampling error of each term | holds in the mean, with larger constants | [The five terms of the loss](#The-five-terms-of-the-loss) |
# | Claim, equation (22) | the squared gradient is a network | holds, for a smaller network too | [notebook 6](06_gradient_network.ipynb#Its-size) |
# | Lemma 6.2 | Massart's bound for a finite class | has a sum where the proof needs a maximum | [Finite classes](#Finite-classes) |
# | covering number, Lemma 4.2 | Dudley's bound for any class | holds; the proof mixes two indices | [Covers and chaining](#Covers-and-chaining) |
# | Definitions 6.1 and 6.2 | shattering, VC dimension | | [Shattering](#Shattering) |
# | pseudo-dimension, Lemma 4.3 | from a dimension to covers | holds | [The pseudo-dimension](#The-pseudo-dimension) |
# | Lemma 6.3 | the signs of polynomials | holds | [Signs of polynomials](#Signs-of-polynomials) |
# | Lemma 4.4, equations (23) to (25) | the pseudo-dimension of networks | holds; the degree is a bound, not an equality | [The dimension of a network](#The-dimension-of-a-network) |
#
# What the appendix only refers to, we take from the matching chapter of a co-author's thesis (see
# [the overview](00_overview.ipynb)): the main theorem, the statements of Lemmas 4.1 to 4.4, and the definitions behind
# them. The number 4.3 is inferred from their order. A check on examples can refute a lemma, but cannot prove it.

# %% tags=["parameters"]
profile = "standard"  # or "smoke" or "paper"
seed = 0
train = False  # True retrains every run; False trains only those that are not stored
output = ""  # a folder for new runs and figures
device = "cpu"
scheduler = ""  # a Dask scheduler's address

# %% tags=["setup"]
import itertools
import math

import matplotlib.pyplot as plt
import numpy as np
import sympy as sp
import torch
from scipy import special, stats

import ritzlib as rl
from ritzlib.compendium import exact, paper, plots, rates, theory
from ritzlib.compendium.complexity import Covers, count_patterns, rademacher, vc_dimension
from ritzlib.compendium.runs import Solve
from ritzlib.compendium.study import Study

study = Study("07_error_bound", globals())
rng = np.random.default_rng(seed)

# %% [markdown]
# ## Rademacher complexity
#
# Training picks the function that looks best on the sample. So the sample mean must be accurate at once for *all* the
# functions that it could pick. We call such a set of functions a *class*, $F$. A class that can fit anything will fail
# at that.
#
# **Definition 4.1.** Draw independent points $x_i$, and independent signs $\sigma_i = \pm1$ with equal odds. The
# *Rademacher complexity* of $F$ is its best correlation with the signs, on average:
#
# $$R(F) = \mathbb E\,\sup_{f\in F}\Big|\frac1n\sum_{i=1}^n \sigma_i f(x_i)\Big| .$$
#
# To see why it matters, replace the true mean $\mathbb E f$ by the mean over a second sample $x_i'$. Swapping $x_i$ with
# $x_i'$ changes no probability, so each difference $f(x_i) - f(x_i')$ may be given a random sign. The two samples then
# contribute $R(F)$ each. This is *symmetrisation*:
#
# $$\mathbb E\,\sup_{f\in F}\Big|\frac1n\sum_i f(x_i) - \mathbb E f\Big| \le 2R(F).$$
#
# The appendix uses it without the expectation, though the supremum is random, and without the 2. But the 2 is needed.
# The *indicator* of a set is 1 on it and 0 elsewhere; let $F$ hold those of all finite sets. That of the sample itself
# has sample mean 1 and true mean 0, so the left side is 1. Against random signs, the best indicator picks the points
# that have the commoner sign. They are little more than half, so $R(F)$ is little more than $1/2$.
#
# On a sample, a class is an array with a row for each function. For a few points we can average over all signs.

# %%
few = 12  # points: an even number, up to 14
indicators = np.array(list(itertools.product([0.0, 1.0], repeat=few)))
R_constant, R_indicators = rademacher(np.ones((1, few))), rademacher(indicators)
plots.Table(["class", f"R for n = {few}"], [["the constant 1", R_constant], ["all indicators", R_indicators]], ".3f")

# %% tags=["nbval-check-output"]
random_walk = math.comb(few, few // 2) / 2**few  # the mean of |Σσ| / n
study.check("a constant's complexity is that of a random walk", np.isclose(R_constant, random_walk), at_any_size=True)
study.check(
    "the indicators' deviation of 1 lies between R and 2R", R_indicators < 1 < 2 * R_indicators, at_any_size=True
)

# %% [markdown]
# Our running example is the smallest network: one ReLU² unit on the unit square,
# $u(x) = \max(\alpha\cdot x + b, 0)^2/9$, with the *weights* $\alpha_1$, $\alpha_2$ and $b$ on a grid in $[-1,1]$. This
# class, "our units", is finite, so every supremum is a maximum that we can take. Its values lie between 0 and $B = 1$.

# %%
grid = np.linspace(-1, 1, 7)  # of each weight
counts = [16, 64, 256, 1024, 4096]  # the sample sizes n
weights, B = np.array(list(itertools.product(grid, repeat=3))), 1.0


def units(x: np.ndarray) -> np.ndarray:
    """The values (functions, n) at the points x (n, 2)."""
    return np.maximum(weights[:, :2] @ x.T + weights[:, 2:], 0) ** 2 / 9


def squared_gradients(u: np.ndarray) -> np.ndarray:
    """‖∇u‖² from the values u, since ∇u = 2α √u / 3."""
    return 4 / 9 * (weights[:, :2] ** 2).sum(1, keepdims=True) * u


# %% [markdown]
# ## Contraction
#
# The loss holds $u^2$ and $wu^2$, not $u$. So we need the complexity of $\psi\circ F$, the class of the functions
# $\psi(x, f(x))$ for a fixed map $\psi$, such as $\psi(x, y) = w(x)\,y^2$. The map is *Lipschitz*, with the constant
# $\ell$, if $|\psi(x,y) - \psi(x,y')| \le \ell\,|y-y'|$ for all $x$ and for all values $y$ and $y'$ that the class
# takes.
#
# **Lemma 6.1, corrected.** If $\psi$ is Lipschitz with the constant $\ell$, and $\psi(x,0) = 0$ for all $x$, then
#
# $$R(\psi\circ F) \le 2\ell\,R(F).$$
#
# The appendix has $\ell$ for $2\ell$, and no condition at zero. That is the contraction lemma for a complexity *without*
# the absolute value. To pass to Definition 4.1, add the zero function to $F$. If $\psi$ maps it to zero, the supremum of
# the absolute value is at most the supremum of the sum plus that of its negative, and each costs $\ell R(F)$.
#
# Two examples on $n = 2$ points show that both changes are needed.
#
# 1. $F = \{0\}$ has $R = 0$. The map $\psi \equiv 1$ is Lipschitz with any $\ell$, yet the constant 1 has $R > 0$.
# 2. $F$ holds the constants $\pm1$. Let $\psi(x,y)$ be $y$ on one half of the domain and $|y|$ on the other, so that
#    $\ell = 1$ and $\psi(x,0) = 0$. With one point in each half, $\psi\circ F$ matches any signs, and the complexity doubles.
#    That happens for half of all samples.

# %%
zero, constants, u = np.zeros((1, 2)), np.array([[1.0, 1.0], [-1.0, -1.0]]), units(rng.random((few, 2)))
halves = itertools.product([True, False], repeat=2)  # where the two points fall
folded = [rademacher(np.where(first_half, constants, abs(constants))) for first_half in halves]
contractions = {  # ℓ R(F), and R(ψ∘F)
    "zero, and ψ = 1": (rademacher(zero), rademacher(zero + 1)),
    "±1, one point in each half": (rademacher(constants), max(folded)),
    "±1, mean over samples": (rademacher(constants), np.mean(folded)),
    "our units, and ψ = y²": (2 * B * rademacher(u), rademacher(u**2)),
}
plots.Table(["class and map", "ℓ R(F)", "R(ψ∘F)"], [[name, *sides] for name, sides in contractions.items()], ".3f")

# %% tags=["nbval-check-output"]
printed, true = np.transpose(list(contractions.values()))
repaired = (true[1:] <= 2 * printed[1:]).all()
study.check("without ψ(x, 0) = 0 no constant is large enough", printed[0] == 0 < true[0], at_any_size=True)
study.check("with it, ℓ is still too small", (true[1:3] > printed[1:3]).all(), at_any_size=True)
study.check("2ℓ is enough, and one sample attains it", repaired and true[1] == 2 * printed[1], at_any_size=True)

# %% [markdown]
# The repair costs the paper only constants, as all the maps that it uses vanish at zero.
#
# ## The five terms of the loss
#
# Let $\eta_1, \dots, \eta_{k-1}$ be the earlier networks, normalised: the $\xi_i/\|\xi_i\|$ of notebook 1. The loss of
# the $k$-th network is the sum of five terms. Here the index of $L$ numbers the terms, and not the networks:
#
# $$\begin{aligned}
# L_1 &= \tfrac12\int_\Omega\|\nabla u\|^2, & L_2 &= \tfrac12\int_\Omega wu^2, & L_3 &= \tfrac{\varepsilon_1}2\int_{\partial\Omega}u^2, \\
# L_4 &= \tfrac{\varepsilon_2}4\Big(\int_\Omega u^2 - 1\Big)^2, & L_5 &= \tfrac{\varepsilon_2}2\sum_{i<k}\Big(\int_\Omega u\eta_i\Big)^2 .
# \end{aligned}$$
#
# Write $\hat L_j$ for the same term with sample means. Its worst sampling error over a class $F$ of networks is
# $\Delta_j = \mathbb E\sup_{u\in F}|L_j(u) - \hat L_j(u)|$. As in notebook 2, $|\Omega|$ is the domain's volume and
# $|\partial\Omega|$ its boundary's area.
#
# **Lemma 4.1, with its constants.** Let $|u| \le B$ throughout $F$, $|w| \le B_w$ and $|\eta_i| \le B_\eta$. Let $G$ be
# the class of the $\|\nabla u\|^2$, let $R_\partial$ be the complexity on boundary points, and
# $A = \max(1, |\Omega|B^2 - 1)$. Then
#
# $$\begin{aligned}
# \Delta_1 &\le |\Omega|\,R(G), \\
# \Delta_2 &\le 4|\Omega|\,B_wB\,R(F), \\
# \Delta_3 &\le 4\varepsilon_1|\partial\Omega|\,B\,R_\partial(F), \\
# \Delta_4 &\le 4\varepsilon_2|\Omega|\,AB\,R(F), \\
# \Delta_5 &\le 4\varepsilon_2(k-1)|\Omega|^2B_\eta^2B\,R(F).
# \end{aligned}$$
#
# The first is symmetrisation alone. No Lipschitz map takes $u$ to its gradient, so $G$ is bounded as a class of
# networks in its own right, which [notebook 6](06_gradient_network.ipynb) builds. The next two add contraction, with
# $\ell = B_wB$ for $wy^2/2$ and $\ell = B$ for $y^2/2$. The last two are squares of integrals. For an integral's true
# value $s$ and its sampled one $\hat s$ (less 1, in $L_4$) we have $|s^2 - \hat s^2| = |s + \hat s|\,|s - \hat s|$. The
# first factor is at most $2A$ in $L_4$ and $2|\Omega|BB_\eta$ in $L_5$, and the second is the error of a sample mean,
# as before.
#
# The appendix uses $|s^2 - \hat s^2| \le 2|s||s - \hat s| + |s - \hat s|^2$ instead, and the lemma has $R^2$ for the last
# part. That leaves a gap, since a bound on a mean is no bound on a mean square. The product above avoids it.
#
# We measure all five on our class, with $w = \pi^2\|x\|^2$, $k = 2$ and $\eta_1 = 2\sin\pi x_1\sin\pi x_2$. Both sides
# are proportional to the penalties, so we set those to 1. Gauss quadrature, on a fine fixed grid, gives the true
# integrals.


# %%
def on_boundary(s: np.ndarray) -> np.ndarray:
    """The points (n, 2) at the arc lengths s in [0, 4] around the square."""
    return np.transpose([np.interp(s, range(5), corners) for corners in ([0, 1, 1, 0, 0], [0, 0, 1, 1, 0])])


def terms(x: np.ndarray, dx: np.ndarray, y: np.ndarray, dy: np.ndarray) -> np.ndarray:
    """L₁ to L₅ (5, functions), from interior points x and boundary points y with their weights."""
    u, w, eta = units(x), np.pi**2 * (x**2).sum(1), 2 * np.sin(np.pi * x).prod(1)
    linear = [squared_gradients(u) @ dx, u**2 @ (w * dx), units(y) ** 2 @ dy]
    return np.array([*linear, (u**2 @ dx - 1) ** 2 / 2, (u @ (eta * dx)) ** 2]) / 2


t, dt = special.roots_sh_legendre(48)
nodes, sides = np.array(list(itertools.product(t, t))), on_boundary(np.add.outer(range(4), t).ravel())
true_terms = terms(nodes, np.outer(dt, dt).ravel(), sides, np.tile(dt, 4))

# %%
repeats = 40  # samples of each size


def both_sides(n: int) -> list[np.ndarray]:
    """The five largest deviations on one sample, and the lemma's five bounds."""
    x, y = rng.random((n, 2)), on_boundary(4 * rng.random(n))
    deviations = abs(terms(x, np.full(n, 1 / n), y, np.full(n, 4 / n)) - true_terms).max(1)
    u = units(x)
    R, R_G, R_boundary = (rademacher(f, rng, draws=8) for f in (u, squared_gradients(u), units(y)))
    B_w, B_eta, A, perimeter = 2 * np.pi**2, 2, max(1, B**2 - 1), 4
    return [deviations, [R_G, 4 * B_w * B * R, 4 * perimeter * B * R_boundary, 4 * A * B * R, 4 * B_eta**2 * B * R]]


means = np.mean([[both_sides(n) for n in counts] for _ in range(repeats)], 0)
deviations, bounds = means.transpose(1, 2, 0)  # each (5, sizes)

# %%
fig, axes = plt.subplots(1, 5, figsize=(11, 3.3), sharey=True)
names = "gradient", "potential", "boundary", "normalisation", "orthogonality"
for ax, name, deviation, bound in zip(axes, names, deviations, bounds):
    ax.loglog(counts, deviation, "o-", label="measured")
    ax.loglog(counts, bound, "s--", label="Lemma 4.1")
    ax.set(title=name, xlabel="points $n$")
axes[0].set_ylabel(r"largest deviation $\Delta_j$")
axes[0].legend()
study.figure(
    fig,
    "five_terms",
    "The worst sampling error of each of the loss's five terms over a class of single units, against the number of "
    "points. Each runs parallel to its bound, and below it.",
)

# %% tags=["nbval-check-output"]
slopes = np.array([rates.fit_power_law(counts, deviation).slope for deviation in deviations])
study.check("each of the five terms obeys its bound", (deviations < bounds).all(), at_any_size=True)
study.check("each falls with a slope within 0.15 of −1/2", (abs(slopes + 0.5) < 0.15).all(), at_any_size=True)

# %% [markdown]
# ## Finite classes
#
# It remains to bound $R$. For one function, the sum $\sum\sigma_i f(x_i)$ is large about as rarely as a Gaussian
# variable of the same variance. The largest of many such variables grows only as the root of the logarithm of their
# number.
#
# **Lemma 6.2 (Massart), corrected.** Let $V$ be a set of $|V|$ vectors in $\mathbb R^n$, such as the values of a finite
# class on a sample. With the Euclidean norm $\|v\|_2$,
#
# $$\mathbb E\,\max_{v\in V}\Big|\frac1n\sum_i\sigma_iv_i\Big| \le \frac{\max_{v\in V}\|v\|_2}{n}\sqrt{2\log(2|V|)} .$$
#
# The appendix has the *sum* of the norms for their maximum. That is true but too weak for the next proof, which bounds
# this quantity by the norm of a single vector. We check the lemma on one sample of each size, and on the indicators.


# %%
def massart(values: np.ndarray) -> float:
    return np.linalg.norm(values, axis=1).max() * np.sqrt(2 * np.log(2 * len(values))) / values.shape[1]


samples = [units(rng.random((n, 2))) for n in counts]
R = np.array([rademacher(values, rng, draws=200) for values in samples])
by_massart = np.array([massart(values) for values in samples])
rows = [["indicators", few, R_indicators, massart(indicators)], *zip(["our units"] * len(R), counts, R, by_massart)]
plots.Table(["class", "n", "R", "Massart's bound"], rows, ".3f")

# %% tags=["nbval-check-output"]
study.check("Massart's bound holds", all(value < bound for *_, value, bound in rows), at_any_size=True)

# %% [markdown]
# ## Covers and chaining
#
# A class of networks is infinite, but a finite one can stand in for it.
#
# **Definition (covering number).** A set of functions is an *$r$-cover* of $F$ on a sample if every $f\in F$ is within $r$
# of one of them at all $n$ points. The size of the smallest is the *covering number*. The *uniform* covering number
# $C(r)$ is its largest value over all samples of $n$ points.
#
# Smallest covers are hard to find, but easy to bracket. Start from the zero function and keep adding the function that
# is farthest from those chosen. Stopping at distance $r$ gives a cover, and so an upper count. Stopping at $2r$ gives
# functions so far apart that no member of an $r$-cover can serve two, and so a lower count. We test the bracket on the
# constants in $[0,1]$, whose covering number is $1/(2r)$, rounded up.

# %% tags=["nbval-check-output"]
radii = np.geomspace(0.011, 0.45, 12)
interval, needed = Covers(np.linspace(0, 1, 1001)[:, None]), np.ceil(1 / (2 * radii))
bracketed = (interval.at_least(radii) <= needed) & (needed <= interval.at_most(radii))
study.check("the two counts bracket the covering numbers of an interval", bracketed.all(), at_any_size=True)

# %% [markdown]
# **Lemma 4.2 (Dudley).** If $0\in F$ and $|f| \le B$ throughout $F$, then for every $0 < \delta < B/2$
#
# $$R(F) \le 4\delta + \frac{12}{\sqrt n}\int_\delta^{B/2}\sqrt{\log 2C(r)}\;dr .$$
#
# The proof is *chaining*: it reaches each $f$ through a chain of $K$ ever finer covers. Take covers with the radii
# $r_j = 2^{1-j}B$, of which the first is $\{0\}$. (The appendix prints the exponent with $k$ for $j$.) With $f_j$ the
# member of the $j$-th cover that is nearest to $f$,
#
# $$f = (f - f_K) + \sum_{j<K}(f_{j+1} - f_j).$$
#
# The first part adds at most $r_K$ to $R$, and we choose $K$ with $2\delta \le r_K < 4\delta$. There are at most
# $C(r_{j+1})^2$ different *links* $f_{j+1} - f_j$, each of norm at most $\sqrt n\,(r_j + r_{j+1}) = 3\sqrt n\,r_{j+1}$.
# Massart's lemma bounds the complexity of the links for each $j$, and the sum over $j$ is at most the integral.
#
# The argument works on each sample with that sample's own covers, so we can test it. We put the *lower* count in the
# integral, which makes the test stricter than the lemma.

# %%
covers = [Covers(values) for values in samples]
by_dudley = np.array([cover.dudley(B) for cover in covers])

fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8))
left.loglog(radii, covers[-1].at_most(radii), "o-", label="at most")
left.loglog(radii, covers[-1].at_least(radii), "s-", label="at least")
left.set(xlabel="radius $r$", ylabel=f"covering number on {counts[-1]} points")
right.loglog(counts, R, "o-", label="measured")
right.loglog(counts, by_massart, "s--", label="Massart")
right.loglog(counts, by_dudley, "^--", label="Dudley")
right.set(xlabel="points $n$", ylabel="Rademacher complexity")
left.legend()
right.legend()
study.figure(
    fig,
    "rademacher",
    "Left: the number of functions needed to cover the class of single units, against the radius. "
    "Right: its Rademacher complexity against the number of points, below the bounds of Massart and Dudley.",
)

# %% tags=["nbval-check-output"]
# The links' norms at each level, in units of the bound 3√n r.
norms = [np.linalg.norm(covers[-1].links(r), axis=1) / (3 * np.sqrt(counts[-1]) * r) for r in B / 2 ** np.arange(1, 7)]
study.check("the longest link of each level obeys the proof's bound", max(map(max, norms)) <= 1, at_any_size=True)
study.check("the sum of the norms, which Lemma 6.2 prints, does not", max(map(sum, norms)) > 1, at_any_size=True)
study.check("Dudley's bound holds", (R < by_dudley).all(), at_any_size=True)

# %% [markdown]
# Dudley's bound is the looser here, but it is the one that survives when the class is infinite.
#
# ## Shattering
#
# Covering numbers are in turn bounded by one integer, which counts a class's degrees of freedom.
#
# **Definition 6.1.** A class of functions with the values 0 and 1 *shatters* a set of $p$ points if it labels them in all
# $2^p$ ways.
#
# **Definition 6.2.** Its *VC dimension*, after Vapnik and Chervonenkis, is the size of the largest set that it
# shatters.
#
# Take the indicators of half-lines, of intervals and of half-planes. A half-line that runs to the right cannot hold the
# left of two points and miss the right one. An interval cannot hold the outer two of three points and miss the middle
# one. And any four points in the plane split into two groups that no line separates. So the dimensions should be 1, 2
# and 3, and a search through all subsets of some random points finds just that.

# %%
t, x = rng.random(few), rng.random((few, 2))
ends, normals = np.sort(t), rng.normal(size=(2000, 2))
labels = {
    "half-lines": t >= np.r_[ends, 1][:, None],
    "intervals": np.array([(lower <= t) & (t <= upper) for lower, upper in itertools.product(ends, ends)]),
    "half-planes": normals @ (x - 0.5).T > rng.normal(0, 0.5, (len(normals), 1)),
}
dimensions = {name: vc_dimension(labelled) for name, labelled in labels.items()}
plots.Table(["class", "VC dimension"], dimensions.items())

# %% tags=["nbval-check-output"]
study.check("the VC dimensions are 1, 2 and 3", list(dimensions.values()) == [1, 2, 3], at_any_size=True)

# %% [markdown]
# ## The pseudo-dimension
#
# The appendix announces pseudo-shattering, but Definition 6.1 is plain shattering. For real values we need one more step.
#
# **Definition (pseudo-dimension).** $F$ *pseudo-shatters* the points $x_1, \dots, x_p$ if there are heights $y_i$ such that
# its functions pass above or below the $(x_i, y_i)$ in all $2^p$ ways. The largest such $p$ is its *pseudo-dimension*.
#
# So it is the VC dimension of the labels "$f(x) > y$" on pairs $(x,y)$; the appendix needs only that it is no larger.
# Heights of zero show that it is at least the VC dimension of the signs of $F$. One of our units exceeds $y \ge 0$
# where $\alpha\cdot x + b > 3\sqrt y$. That is one side of a plane in the space of the three weights. Three planes can
# cut that space into $2^3$ parts, but four cannot make $2^4$, so the pseudo-dimension is 3.
#
# **Lemma 4.3.** If the values of $F$ lie in $[0,B]$, its pseudo-dimension is $p$, and $n \ge p$, then for $r \le B$
#
# $$C(r) \le \Big(\frac{e\,nB}{r\,p}\Big)^p .$$
#
# Here $e$ is Euler's number. Networks take both signs, so for them $B$ becomes $2B$. In Dudley's integral this gives
# $R \lesssim B\sqrt{p/n}$, up to a logarithm. For the class $G$ it takes a bound on the gradients too, which the
# appendix does not state.

# %%
x, heights = rng.random((40, 2)), rng.uniform(0, 0.1, 40)
p, p_signs = vc_dimension(units(x) > heights), vc_dimension(units(x) > 0)
allowed = np.array([(np.e * n * B / (radii * p)) ** p for n in counts])
found = np.array([cover.at_most(radii) for cover in covers])
print(f"pseudo-dimension {p}; Lemma 4.3 allows at least {(allowed / found).min():.0f} times the covers that we found")

# %% tags=["nbval-check-output"]
study.check("the pseudo-dimension is 3, and the signs' VC dimension no more", p_signs <= p == 3, at_any_size=True)
study.check("the covers obey Lemma 4.3", (found <= allowed).all(), at_any_size=True)

# %% [markdown]
# ## Signs of polynomials
#
# Fix a point $x$. As long as no unit switches on or off, a network's value there is a polynomial *in its weights*. So
# the labels that networks can give to several points are *sign patterns*: lists that say which of some polynomials are
# positive.
#
# **Lemma 6.3.** Take $q$ polynomials in $M \le q$ variables, of degree at most $g \ge 1$. As the variables range over
# $\mathbb R^M$, they show at most
#
# $$2\,\Big(\frac{2e\,q\,g}{M}\Big)^M$$
#
# sign patterns. (The appendix writes $m$, $n$ and $d$ for $q$, $M$ and $g$.) This grows as a power of $q$, where all
# conceivable patterns number $2^q$. We count the patterns of products of $g$ random linear functions at many random
# points. The count can miss rare patterns. Both $2^q$ and the number of points exceed the bound, so the count is free
# to break it.

# %%
q, tries, rows = 18, 100_000, []
for M, g in [(1, 1), (1, 4), (2, 1), (2, 3), (3, 1)]:
    points = np.c_[rng.standard_cauchy((tries, M)), np.ones(tries)]
    polynomials = math.prod(points @ rng.normal(size=(M + 1, q)) for _ in range(g))
    rows.append([M, g, count_patterns(polynomials > 0), int(2 * (2 * np.e * q * g / M) ** M)])
plots.Table(["variables M", "degree g", f"patterns of {q} polynomials", "Lemma 6.3"], rows)

# %% tags=["nbval-check-output"]
study.check("the patterns obey Lemma 6.3", all(count <= bound for *_, count, bound in rows), at_any_size=True)
study.check("more could have been found", all(bound < min(2**q, tries) for *_, bound in rows), at_any_size=True)

# %% [markdown]
# ## The dimension of a network
#
# **Lemma 4.4.** Networks of ReLU and ReLU² units, of depth $D$ and width $W \ge d$, have a pseudo-dimension of
# $O(D^2W^2(D+\log W))$.
#
# Fix $p$ points with heights, and go through the layers. Let layer $i$ have $W_i$ units, and let $M_i$ count the
# weights, constant terms included, up to it. Wherever the earlier units do not switch on or off, the $p\,W_i$ inputs of
# its units at those points are polynomials in $M_i$ variables, of degree at most $g_i$. Lemma 6.3 bounds the number of
# pieces into which their signs cut such a region of weights. Multiplying over the hidden layers gives the appendix's
# (23), and the output's signs add one more factor, (24) and (25). If the points are pseudo-shattered, then all $2^p$
# patterns occur:
#
# $$2^p \le \prod_{i=1}^{D} 2\left(\frac{2e\,p\,W_i\,g_i}{M_i}\right)^{M_i}, \qquad g_i = 1+(i-1)2^{i-1} .$$
#
# The appendix says that the degree *equals* $g_i$. Each layer squares its input and multiplies it by a new weight, so the
# degree is $2^i - 1$. That is no larger, which is all that the proof needs. We confirm it on a chain of single units.

# %% tags=["nbval-check-output"]
z, degrees = sp.Symbol("a1") + sp.Symbol("b1"), {}  # the first layer's input at x = 1
for i in range(2, 6):
    z = sp.Symbol(f"a{i}") * z**2 + sp.Symbol(f"b{i}")
    degrees[i] = sp.Poly(z).total_degree()
as_derived = all(degree == 2**i - 1 <= 1 + (i - 1) * 2 ** (i - 1) for i, degree in degrees.items())
study.check("layer i has the degree 2^i − 1, within the appendix's", as_derived, at_any_size=True)

# %% [markdown]
# The left side of the inequality grows faster in $p$ than the right, so there is a largest solution. We solve for it in
# ten dimensions, and divide by the lemma's order.

# %%
depths, widths = np.array([2, 3, 4, 6, 8, 12, 16, 24, 32]), [16, 64, 256, 1024]
solutions = np.array([[theory.pseudo_dimension(10, D, W) for D in depths] for W in widths])
ratios = solutions / [depths**2 * W**2 * (depths + np.log(W)) for W in widths]

fig, ax = plt.subplots(figsize=(6.4, 3.6))
for W, ratio, marker in zip(widths, ratios, itertools.cycle(plots.MARKERS)):
    ax.plot(depths, ratio, marker + "-", label=f"W = {W}")
ax.set(xlabel="depth $D$", ylabel=r"$p\ /\ D^2W^2(D+\log W)$", ylim=0)
ax.legend()
study.figure(
    fig,
    "pseudo_dimension",
    "The bound on the pseudo-dimension, divided by the order that Lemma 4.4 claims, against the depth for several "
    "widths. The ratio stays bounded.",
)

# %% tags=["nbval-check-output"]
published = theory.pseudo_dimension(10, 4, 150)
print(f"for the 10-D cube's published depth 4 and width 150, the bound on p is {published:,}")
study.check("the ratio to the lemma's order stays below 3", ratios.max() < 3, at_any_size=True)
study.check("that bound exceeds the 200,000 points of a published step", published > 200_000, at_any_size=True)

# %% [markdown]
# This completes the argument. The gradient's class $G$ is the larger one, with depth $D+3$ and width $d(D+2)W$. By
# Lemma 4.4 its pseudo-dimension $p$ is of the order $d^2D^4W^2(D+\log W)$. So its complexity, $\sqrt{p/n}$, is the
# theorem's $D^2W\sqrt{D+\log W}/\sqrt n$, with a factor $d$ in the constant. The penalties in front come from Lemma
# 4.1. The narrower network of notebook 6 saves one factor $D$. For the paper's run on the 10-D cube
# ([notebook 4](04_cube.ipynb)), the bound on $p$ exceeds $n$ even for $u$ itself, so there the theorem says nothing.
#
# ## Four errors one by one
#
# The theorem's proof splits the error in four. We isolate each, for $w = \pi^2\|x\|^2$ on the unit cube in one to ten
# dimensions. We train small networks with `rl.Penalized`, as in [notebook 2](02_training.ipynb#The-training-loop), and
# without its restarts.
#
# - **Penalty bias** is the distance between two exact spectra of the square, Robin and Dirichlet. It needs no training.
#   The other three are measured from the Robin value, which leaves it out.
# - **Approximation.** We vary the width, on the square. With fresh points at each step, no fixed sample plays a part.
#   The optimiser's error remains, so this is an upper estimate.
# - **Statistics.** Each step draws its batch from $n$ fixed interior and $n$ fixed boundary points. A *control* run has
#   fresh points and is otherwise the same. The boundary penalty is weak, $\varepsilon_1 = 2$, so that uniform points
#   suffice in ten dimensions. The library marks all these runs as doubtful, if only because that is far from the
#   Dirichlet problem.
# - **Passed on.** Network $k$ is kept orthogonal to earlier networks that are inexact. To see that alone, we train several
#   on an interval, and then minimise each loss *exactly*, in the basis of eigenfunctions, given the trained earlier ones.

# %%
narrow = [4, 6, 8, 12, 16, 32]  # the widths, for the approximation error
modes = 6  # at least 2, for the error that is passed on
pools = {2: range(8, 15), 5: range(8, 16), 10: range(8, 18)}  # for each dimension, the exponents j of n = 2^j
seeds = [0, 1, 2]
budget = dict(width=24, steps=600, points=512, boundary_points=256, evaluation_points=2**17)  # of each of those runs
firm, soft = 100, 2  # ε₁ without and with a fixed sample

# %%
w, tiny = paper.POTENTIALS["π²t²"], study.size({}, paper.SMOKE)
sizes = {d: [2**j for j in sorted(exponents)][: study.size(None, 2)] for d, exponents in pools.items()}
seeds = seeds[: study.size(None, 1)]


def job(d: int, eps1: float, eps2: float, k: int = 1, seed: int = 0, **settings: object) -> Solve:
    problem = rl.Problem(rl.Box([0] * d, [1] * d), lambda x: w(x).sum(1))
    return Solve(problem, k, rl.Penalized(eps1, eps2, restarts=0, **settings | tiny).sized_for(d), seed)


jobs = {"passed_on": job(1, firm, 1500, k=modes, steps=600)}
jobs |= {f"approximation_{W}": job(2, firm, 200, width=W) for W in narrow}
rate_jobs = {
    f"rate_{d}_{n}_{s}": job(d, soft, 40 * d, seed=s, pool=pool, sampling="uniform", sobol=False, **budget)
    for d in sizes
    for n, pool in [*((n, (n, n)) for n in sizes[d]), ("fresh", None)]
    for s in seeds
}
runs = study.runs(jobs | rate_jobs)

# %% [markdown]
# Some of these errors are smaller than the sampling noise of the eigenvalue that a run reports. For the lowest
# eigenvalue there is a sharper measure. Let $\varphi$ be its exact Robin eigenfunction, and $a(u,u)$ the energy of
# notebook 1, boundary term included. Integration by parts gives
#
# $$\frac{a(u,u)}{\|u\|^2} - \lambda_1 = \frac1{\|u\|^2}\int_\Omega\Big\|\nabla u - u\,\frac{\nabla\varphi}{\varphi}\Big\|^2 .$$
#
# The integrand vanishes as $u$ approaches $\varphi$, and its noise with it. We apply this to the stored weights, on new
# points. Training never sees $\varphi$. (An error above 100% is still known only roughly.)

# %%
ground, square = {d: rates.GroundState(d, w, soft) for d in sizes}, rates.GroundState(2, w, firm)
approximation = [square.excess(runs[f"approximation_{W}"].modes) / square.eigenvalue for W in narrow]

groups = {(d, n): [runs[f"rate_{d}_{n}_{s}"] for s in seeds] for d in sizes for n in [*sizes[d], "fresh"]}
errors = {  # relative, for each seed
    (d, n): np.array([ground[d].excess(run.modes) for run in group]) / ground[d].eigenvalue
    for (d, n), group in groups.items()
}

# %% [markdown]
# For the error that is passed on, let $c_i$ be the vector of the trained $\eta_i$'s coefficients in the exact
# eigenfunctions. In that basis the energy is a diagonal matrix $\Lambda$ of the eigenvalues, and the orthogonality
# penalty adds to it, as in notebook 1's proof. So the loss's minimiser is the lowest eigenvector of
# $\Lambda + \varepsilon_2\sum_{i<k}c_ic_i^\top$.

# %%
levels, eigenfunctions = exact.interval(w, alpha=firm)
t, dt = special.roots_sh_legendre(400)
xi = runs["passed_on"].modes.minimisers(torch.tensor(t[:, None])).detach().numpy()
c = eigenfunctions(t).T @ (dt[:, None] * xi) / np.sqrt(dt @ xi**2)
eps2, passed_on = jobs["passed_on"].method.constraint_penalty, {}
for k in range(2, modes + 1):
    minimiser = np.linalg.eigh(np.diag(levels) + eps2 * c[:, : k - 1] @ c[:, : k - 1].T)[1][:, 0]
    passed_on[k] = abs(minimiser**2 @ levels / levels[k - 1] - 1)
whole_error = abs(runs["passed_on"].eigenvalues / levels[:modes] - 1)

# %%
penalties, lowest = np.geomspace(10, 1e4, 7), min(sizes)
bias = [1 - exact.interval(w, alpha=eps1)[0][0] / exact.interval(w)[0][0] for eps1 in penalties]  # as on each axis

fig, axes = plt.subplots(1, 4, figsize=(11, 3.5), sharey=True)
axes[0].loglog(penalties, bias, "o-")
axes[1].loglog(narrow, approximation, "o-")
axes[1].set_xticks(narrow, narrow)
axes[1].tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
axes[2].loglog(sizes[lowest], [stats.gmean(errors[lowest, n]) for n in sizes[lowest]], "o-")
axes[3].plot(list(passed_on), list(passed_on.values()), "o-", label="passed on")
axes[3].plot(range(1, modes + 1), whole_error, "s--", label="whole error")
axes[3].set_xticks(range(1, modes + 1))
axes[3].legend()
titles = "penalty bias", "approximation", f"statistics, d = {lowest}", "passed on"
for ax, title, label in zip(axes, titles, (r"penalty $\varepsilon_1$", "width $W$", "fixed points $n$", "mode $k$")):
    ax.set(title=title, xlabel=label)
axes[0].set_ylabel("relative error of the eigenvalue")
study.figure(
    fig,
    "four_errors",
    "The four sources of error, each against the setting that controls it. The first three fall with the penalty, "
    "the width and the number of points; what earlier modes pass on is a small part of the whole error.",
)

# %% tags=["nbval-check-output"]
study.verify(jobs, runs)
by_width = dict(zip(narrow, approximation))
study.check("the bias falls as 1/ε₁", abs(rates.fit_power_law(penalties, bias).slope + 1) < 0.1, at_any_size=True)
study.check("the approximation error falls with the width", by_width[max(narrow)] < by_width[min(narrow)] / 5)

# %% [markdown]
# The theory lets the passed-on error grow geometrically with $k$. In this run it does grow, but stays below each
# network's own error.
#
# ## Balancing the terms
#
# To turn the bound into a rate, fix $D$, and let the width and the penalty grow as powers of $n$: $W = n^\omega$ and
# $\varepsilon_1 = n^t$. The bias is $1/\varepsilon_1$, and the two parts of $\upsilon^{1/2}$ go as $W^{-(m-2)/d}$ and
# $(\varepsilon_1W/\sqrt n)^{1/2}$. So all three fall as powers of $n$, with the exponents
#
# $$t, \qquad \frac{\omega(m-2)}d, \qquad \frac12\Big(\frac12 - \omega - t\Big).$$
#
# The smallest is the rate. The paper takes $\omega = d/(2d+4m-8)$ and $t = (m-2)/(4d+8m-16)$. The best choice makes all
# three equal, since each of $\omega$ and $t$ improves one term at the cost of another.

# %%
dim, m, omega, tau = sp.symbols("d m omega t", positive=True)
exponents = sp.Matrix([tau, omega * (m - 2) / dim, (sp.Rational(1, 2) - omega - tau) / 2])
theirs = {omega: dim / (2 * dim + 4 * m - 8), tau: (m - 2) / (4 * dim + 8 * m - 16)}
best = sp.solve([exponents[0] - exponents[1], exponents[0] - exponents[2]], [omega, tau], dict=True)[0]
in_units_of_t = list(sp.simplify(exponents.subs(theirs) / theirs[tau]))
print("the paper's three exponents, in units of t:", in_units_of_t)

choices = {"the paper's": theirs[tau], "best": best[tau]}
limits = {name: [sp.limit(t.subs(m, dim / 2), dim, sp.oo), sp.limit(t, m, sp.oo)] for name, t in choices.items()}
rows = [[name, f"${sp.latex(sp.factor(t))}$", *limits[name]] for name, t in choices.items()]
plots.Table(["choice", "exponent", "m = d/2, d large", "d fixed, m large"], rows)

# %% tags=["nbval-check-output"]
denominators = [[1 / limit for limit in pair] for pair in limits.values()]
study.check(
    "the limits are 1/16 and 1/8, or at best 1/10 and 1/6", denominators == [[16, 8], [10, 6]], at_any_size=True
)

# %% [markdown]
# The paper's choice leaves the bias as the slowest term, so its rate is $t$. In high dimension, with about the least
# smoothness that the theorem allows, $m = d/2$, that gives $n^{-1/16}$. The best balance, which a later version of the
# thesis chapter also reaches, gives $n^{-1/10}$.
#
# How many points does that ask for? Set every hidden constant to 1 and ask for $n^{-t} = 1\%$. The last column is one
# of those constants: the factor $m^d\,8^{m-1}$ that the proof has in the approximation error.

# %%
rows = []
for d, smoothness in [(2, 3), (10, 4), (10, 5), (20, 10), (100, 50)]:
    rate = theirs[tau].subs({dim: d, m: smoothness})
    constant = d * np.log10(smoothness) + (smoothness - 1) * np.log10(8)
    rows.append([d, smoothness, rate, f"$10^{{{float(2 / rate):.0f}}}$", f"$10^{{{constant:.0f}}}$"])
plots.Table(["d", "m", "t", "n for 1%", "ignored constant"], rows)

# %% [markdown]
# Even the limit $t = 1/16$ asks for $100^{16} = 10^{32}$ points. So the *curse of dimensionality*, a cost that grows
# exponentially with $d$, is avoided in one sense only: *the exponent* stays away from zero as $d$ grows, provided that
# the smoothness grows with it.
#
# ## The rate as measured
#
# In our runs on fixed points the width and $\varepsilon_1$ do not grow with $n$, and the error is measured from the Robin
# value. They test the statistical term alone, for which the theorem gives $\upsilon^{1/2} \sim n^{-1/4}$.
#
# A rate shows as the *slope* of the error against $n$, with both on logarithmic axes. It means something only between
# two regimes. With few points the network *memorises* them: its energy is low at those points only, so its eigenvalue
# on the sample is far below its true one. The theory limits this by assuming bounded networks, and training does not.
# With many points the error meets a *floor*, which the control with fresh points shows: our optimiser stops short of
# the minimum. One rule decides for every dimension and every sample *size* $n$. Its three constants are set in the next
# cell.
#
# 1. A size is memorised if, for any seed, the eigenvalue that the last tenth of training saw is less than `agreement` times
#    the network's true one.
# 2. A size is at the floor if its error is at most `clearance` times the control's, as geometric means over the seeds.
# 3. We fit the sizes after the last memorised one and before the floor, if there are at least `fewest` of them.

# %%
agreement, clearance, fewest = 0.9, 2, 3


def seen_in_training(d: int, n: int | str) -> np.ndarray:
    """For each seed, the eigenvalue on the training points over the network's true one."""
    histories = [run.history["eigenvalues"][:, 0] for run in groups[d, n]]
    late = np.array([history[-math.ceil(len(history) / 10) :].mean() for history in histories])
    return late / (ground[d].eigenvalue * (1 + errors[d, n]))


memorised = {key: seen_in_training(*key).min() < agreement for key in groups}
floors, usable, fits = {d: stats.gmean(errors[d, "fresh"]) for d in sizes}, {}, {}
for d in sizes:
    at_floor = np.array([stats.gmean(errors[d, n]) <= clearance * floors[d] for n in sizes[d]])
    usable[d] = list(
        itertools.compress(sizes[d], rates.between(np.array([memorised[d, n] for n in sizes[d]]), at_floor))
    )
    if len(usable[d]) >= fewest:
        fits[d] = rates.fit_power_law(usable[d], [errors[d, n] for n in usable[d]])
readings = {
    d: f"slope {fits[d].slope:.2f} ± {fits[d].margin:.2f}" if d in fits else "no rate can be read" for d in sizes
}
readings = {d: reading.replace("-", "−") for d, reading in readings.items()}
rows = [[d, [n for n in sizes[d] if memorised[d, n]], usable[d], floors[d], readings[d]] for d in sizes]
plots.Table(["d", "memorised n", "usable n", "floor", "fit, with its 95% interval"], rows, ".1e")

# %%
fig, axes = plt.subplots(1, len(sizes), figsize=(11, 4.4), sharey=True, squeeze=False)
looks = {"memorised": ("x", plots.COLORS[1]), "usable": ("o", plots.COLORS[0]), "not usable": ("s", "0.55")}
for ax, d in zip(axes[0], sizes):
    for n in sizes[d]:
        kind = "usable" if n in usable[d] else "memorised" if memorised[d, n] else "not usable"
        ax.loglog([n] * len(seeds), errors[d, n], looks[kind][0], color=looks[kind][1], markersize=5, label=kind)
    plots.levels(ax, errors[d, "fresh"], "fresh points, each seed", ":", "0.4")
    if d in fits:
        ends = np.array([min(usable[d]), max(usable[d])])
        line = fits[d].factor * ends ** fits[d].slope
        ax.plot(ends, line, color=plots.COLORS[0], label="fit")
        ax.plot(ends, line[0] * (ends / ends[0]) ** -0.25, "k--", label="the bound's slope, −1/4")
    ax.set(xlabel="fixed points $n$", title=f"d = {d}: {readings[d]}")
axes[0, 0].set_ylabel(r"relative error of $\lambda_1$")
entries = {line.get_label(): line for ax in axes[0] for line in ax.get_legend_handles_labels()[0]}
fig.legend(entries.values(), entries, loc="outside lower center", ncols=len(entries))
study.figure(
    fig,
    "measured_rate",
    "The error of the lowest eigenvalue against the number of fixed points, for every run. A slope is fitted only "
    "where enough sizes lie between memorising and the optimiser's floor.",
)

# %% tags=["nbval-check-output"]
misses = [  # in standard errors of the eigenvalue that the run reported
    abs(run.eigenvalues[0] - ground[d].eigenvalue * (1 + error)) / run.details["sampling_error"][0]
    for (d, n), group in groups.items()
    for run, error in zip(group, errors[d, n])
    if not memorised[d, n]
]
study.check("where nothing is memorised, the weights give the stored eigenvalues", all(miss < 6 for miss in misses))
study.check("no control with fresh points counts as memorised", not any(memorised[d, "fresh"] for d in sizes))
study.check("a rate can be read in the lowest dimension", min(sizes) in fits)
study.check("none can be read in the highest", max(sizes) not in fits)
study.check("every fitted slope is steeper than −1/4", fits and all(fit.slope < -1 / 4 for fit in fits.values()))

# %% [markdown]
# Where a slope can be read, it is steeper than the bound's. That is to be expected. Sampling noise of size $n^{-1/2}$ moves
# the minimiser by as much, and the eigenvalue's error is the *square* of the eigenfunction's, which suggests $n^{-1}$.
# These are slopes over a short range, with a floor that flattens them, and no asymptotic rate. In ten dimensions,
# with uniform points, memorising ends so close to the floor that no rate can be read. More points do not help there; the floor must come down.
# [Notebook 15](15_size_and_dimension.ipynb#The-rate-in-ten-dimensions) lowers it, by imposing the wall exactly, and reads one.
#
# ## Slips outside the appendix
#
# None of these touches the method. The first is in the article's abstract, and the others are in the thesis chapter.
#
# 1. **The rate $O(1/n^{16})$ should be $O(n^{-1/16})$.** That is the limit found above. The exponent falls short of $1/8$ by
#    $d/(8(d+2m-4))$, whatever $m$ and $d$ are.
# 2. **The condition $\varepsilon_2 > 2\lambda_k$ is not sharp.** [Notebook 1](01_penalized_form.ipynb) proves that the
#    threshold is $\max(\lambda_k, \lambda_k-\lambda_1)$, and tests both sides of it.
# 3. **Bernoulli's inequality is used backwards.** Let the approximation and statistical errors add up to $\upsilon$, as
#    above, and put $\gamma = 4\varepsilon_2/(\sqrt\upsilon\,\text{gap})$, with the least gap between the eigenvalues.
#    The proof bounds the passed-on error by $2\upsilon((1+\gamma)^{k-1} - 1)$, and says that this is at most
#    $(k-1)\,4\varepsilon_2\sqrt\upsilon/\text{gap}$. But Bernoulli's inequality,
#    $(1+\gamma)^{k-1} \ge 1 + (k-1)\gamma$, is a bound from below. For $k = 3$ the first expression does not even
#    vanish as $\upsilon \to 0$, and beyond that it diverges. So for $k \ge 3$ the printed argument does not prove the
#    theorem, though in our run that error stays small.
# 4. **The eigenfunctions' rate is $3t/4$, not $t$.** With the paper's choice $\upsilon^{1/2} \sim n^{-3t/2}$, and the theorem
#    bounds their error by $\upsilon^{1/4}$.
# 5. **The rate is free of $d$ only because $m$ grows with $d$.** For fixed $m$ the exponent tends to zero, and for
#    $m = d/2$ the constant grows faster than any exponential in $d$.

# %% tags=["nbval-check-output"]
upsilon, penalty, gap = sp.symbols("upsilon varepsilon_2 gap", positive=True)
gamma = 4 * penalty / (sp.sqrt(upsilon) * gap)
at_zero = [sp.limit(2 * upsilon * ((1 + gamma) ** (k - 1) - 1), upsilon, 0) for k in (2, 3, 4)]
shortfall = sp.Rational(1, 8) - theirs[tau]
log_constant = (dim * sp.log(m) + (m - 1) * sp.log(8)).subs(m, dim / 2)
slips = {
    "1. the exponent stays below 1/8": sp.simplify(shortfall - dim / (8 * (dim + 2 * m - 4))) == 0,
    "3. the bound vanishes for k = 2, not for 3 or 4": at_zero == [0, 32 * penalty**2 / gap**2, sp.oo],
    "4. the eigenfunctions' exponent is 3t/4": min(in_units_of_t[1:]) / 2 == sp.Rational(3, 4),
    "5. for fixed m the exponent tends to zero": sp.limit(theirs[tau], dim, sp.oo) == 0,
    "5. the constant's logarithm outgrows d": sp.limit(log_constant / dim, dim, sp.oo) == sp.oo,
}
for statement, holds in slips.items():
    study.check(statement, holds, at_any_size=True)

# %% [markdown]
# ## Conclusion
#
# The appendix's bound on the sampling error stands, after repairs that change only constants. The step from one mode to
# the next is not proved beyond the second mode, though the error passed on is small in our run. The rate is $n^{-1/16}$,
# and it is free of the dimension in its exponent only. It promises convergence, and where a slope can be measured the
# error falls much faster. [Notebook 15](15_size_and_dimension.ipynb) tries it as a guide to practice.

# %% tags=["nbval-check-output"]
study.claim(
    "The loss on random points is close to the true loss, for all networks at once",
    "proved in the appendix",
    "all five terms obey the bound on a test class; one lemma has counterexamples and is repaired",
    "holds, with larger constants",
    (deviations < bounds).all() and true[0] > printed[0] and repaired and (R < by_dudley).all(),
    section="The five terms of the loss",
)
study.claim(
    "A network's capacity to fit points (its pseudo-dimension) grows as a power of its size",
    "of order depth² · width² · (depth + log width)",
    f"up to {ratios.max():.2f} times that, for depths to {max(depths)} and widths {min(widths)} to {max(widths)}",
    "holds",
    ratios.max() < 3,
    section="The dimension of a network",
)
study.claim(
    "The error that earlier eigenfunctions pass on to later ones is small",
    "grows linearly with their number",
    f"at most {max(passed_on.values()):.0e} of the eigenvalue, in one run with {modes} modes",
    "seen, but the proof fails from the third on",
    all(error < whole_error[k - 1] for k, error in passed_on.items()),
    section="Four errors one by one",
)

# %% tags=["nbval-check-output"]
study.claim(
    "The rate at which the error falls with the number n of points",
    "O(1/n¹⁶)",
    "the proof gives n^(−1/16); measured for a fixed network, " + "; ".join(f"{d}-D: {readings[d]}" for d in sizes),
    "a misprint; faster than the bound where a rate can be read",
    fits and all(fit.slope + fit.margin < -1 / 16 for fit in fits.values()),
    section="The rate as measured",
)
study.claim(
    "The curse of dimensionality is avoided",
    "yes",
    "the exponent tends to 1/16 if the smoothness grows with the dimension; 1% then asks for 10³² points",
    "in the exponent only",
    limits["the paper's"][0] == sp.Rational(1, 16),
    section="Balancing the terms",
)
study.finish()

# %% [markdown]
# ## Try this
#
# 1. In [The rate as measured](#The-rate-as-measured), set `agreement` to 0, so that no size counts as memorised. Nothing
#    is trained. Every dimension now has a slope steeper than $-1$, and two checks fail. Those slopes measure the way out
#    of memorising, and are no rate.
# 2. In [Four errors one by one](#Four-errors-one-by-one), set `modes = 8`. One run trains, for about half a minute. The
#    error passed on to the two new modes is still far below their own.
# 3. In the same cell, set `pools = {10: range(14, 17)}`, and `steps=2400` in `budget`. Twelve runs train, for a few
#    minutes. The floor in ten dimensions falls to about half, but longer training also memorises the smallest of the
#    three samples. There is still no rate, and the checks that need one say so.
