# %% [markdown]
# # 15. Size and dimension
#
# **How should the depth, the width and the number of points be chosen, and what happens as the dimension grows?**
#
# The paper's abstract makes three claims. The error is bounded in terms of a network's depth $D$, its width $W$ and the
# number $n$ of random points. That bound tells how to choose them. And the method avoids the *curse of dimensionality*,
# a cost that grows exponentially with the dimension $d$. [Notebook 7](07_error_bound.ipynb) goes through the proof. Here
# we try each claim.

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
from collections.abc import Callable

import matplotlib.pyplot as plt
import numpy as np
import torch
from scipy import integrate, stats

import ritzlib as rl
from ritzlib.compendium import exact, paper, plots, rates, theory
from ritzlib.compendium.runs import Measure, Solve
from ritzlib.compendium.study import Study

study = Study("15_size_and_dimension", globals())

# %% [markdown]
# ## What we measure
#
# The problems are the lowest eigenvalue $\lambda_1$ of $-\Delta + \pi^2\|x\|^2$ on the unit cube, and of $-\Delta$ on the
# unit ball. Both are known exactly in any dimension.
#
# The paper keeps the network small on the wall by a penalty of weight $\varepsilon_1$. That lowers the eigenvalue by a
# *bias*, to the *Robin* value ([notebook 1](01_penalized_form.ipynb)), while imperfect training raises it. The two can
# cancel, and make a poor network look good. So we measure the *training error*: the relative distance of the network's
# eigenvalue from the Robin value, on new points, by the identity of
# [notebook 7](07_error_bound.ipynb#Four-errors-one-by-one). An error above 100% only says that training failed.
#
# We compare three ways to train, all with the paper's loss and network, and without restarts.
#
# | Name | What it is |
# |:--|:--|
# | the paper's recipe | the optimiser Adam, on uniform random points |
# | our recipe | the departures of [notebook 2](02_training.ipynb#The-training-loop): above all, points drawn where the mode is large |
# | the factor | our recipe, with the network multiplied by $c = \prod_i 4x_i(1-x_i)$ on the cube, or $c = 1-\lVert x\rVert^2$ on the ball |
#
# The factor vanishes on the wall, so the penalty and its bias are gone. It is the limit $\varepsilon_1 \to \infty$, and
# you get it with `boundary_penalty=math.inf`. It is not in the paper; Guo and Ming
# ([arXiv:2408.13511](https://arxiv.org/abs/2408.13511)) also put such a factor in place of the penalty.

# %%
seeds = study.size([0, 1, 2], [0])
w, tiny = paper.POTENTIALS["π²t²"], study.size({}, paper.SMOKE)


def cube(d: int) -> rl.Problem:
    return rl.Problem(rl.Box([0] * d, [1] * d), lambda x: w(x).sum(1))


def train_one(seed: int, d: int, eps1: float, ball: bool = False, recipe: str = "ours", **sizes: object) -> dict:
    """Train one network. Returns its training error, and its eigenvalue on the training points over its true one."""
    make = rl.Penalized.paper if recipe == "paper" else rl.Penalized
    problem = rl.Problem(rl.Ball(d)) if ball else cube(d)
    result = rl.solve(problem, 1, make(eps1, restarts=0, evaluation_points=1024, **sizes), seed)

    ground = rates.GroundState(d, None if ball else w, eps1, points=2**14, ball=ball)
    true_value = ground.eigenvalue + ground.excess(result.modes)
    in_training = result.history["eigenvalues"][-10:, 0].mean()
    return {"error": true_value / ground.eigenvalue - 1, "seen": in_training / true_value}


# %% [markdown]
# Every case is trained with each seed. The figures show every run, with a line through the geometric means.


# %%
def repeated(name: str, function: Callable, cases: dict) -> dict:
    """For each case, which is a dict of the function's arguments, the outcomes of all the seeds."""
    small = {size: tiny[size] for size in ("width", "steps", "points") if size in tiny}
    names = {(key, s): "_".join(map(str, [name, *np.ravel(key), s])) for key in cases for s in seeds}
    runs = study.runs({label: Measure(function, cases[key] | small, s) for (key, s), label in names.items()})
    return {key: [runs[names[key, s]] for s in seeds] for key in cases}


def errors(outcomes: list[dict]) -> list[float]:
    return [outcome["error"] for outcome in outcomes]


def mean(outcomes: list[dict]) -> float:
    return stats.gmean(errors(outcomes))


def draw(ax: plt.Axes, x: list, series: list[list[dict]], label: str, style: int) -> None:
    color, marker = plots.COLORS[style], plots.MARKERS[style]
    ax.loglog(x, list(map(errors, series)), marker, color=color, markersize=4, alpha=0.6)
    ax.loglog(x, list(map(mean, series)), color=color, marker=marker, markevery=[], label=label)


def ticks(ax: plt.Axes, values: list[int]) -> None:
    ax.set_xticks(values, values)
    ax.set_xticks([], minor=True)


# %% [markdown]
# ## Depth and width
#
# With new points at every step, the part of the bound that remains is the *approximation error*. For the eigenvalue it is
# $(DW)^{-(m-2)/d}$, where $m$ counts the derivatives of the wall and of the mode. So it depends on the depth and the width
# only through their product. We take $d = 5$, and draw the bound's shape for $m = 4$; its constant is not known.

# %%
depths, widths = [1, 2, 4, 8], [12, 24, 48]
budget = dict(d=5, steps=700, points=512)
cases = {(D, W): dict(eps1=50, depth=D, width=W, **budget) for D in depths for W in widths}
by_size = repeated("size", train_one, cases)
cases = {D: dict(eps1=math.inf, depth=D, width=24, **budget) for D in (1, 4)}
with_factor = repeated("size_factor", train_one, cases)

# %%
fig, ax = plt.subplots(figsize=(8, 4.4))
for style, D in enumerate(depths):
    draw(ax, [D * W for W in widths], [by_size[D, W] for W in widths], f"depth {D}", style)
draw(ax, [24 * D for D in with_factor], list(with_factor.values()), "the factor, depths 1 and 4", len(depths))
products = np.unique(np.outer(depths, widths))
ax.plot(products, 0.5 * (products / products[0]) ** -0.4, "k--", label="the bound's shape")
ax.set(xlabel="depth × width", ylabel="training error")
ticks(ax, products)
fig.legend(loc="outside right center")
caption = (
    "The training error in five dimensions against depth times width. Deep networks lie on one curve, and shallow "
    "ones above it. With the factor, the shallowest beats every network without it."
)
study.figure(fig, "depth_and_width", caption)

# %% [markdown]
# At depths 4 and 8 the product does predict the error: networks with equal products are about equally good. Shallower
# ones fall behind, and depth 1 fails at any of these widths. A likely reason is that each block squares its input, so that
# between its kinks a network of depth $D$ is a polynomial of degree $2^D$. A function that vanishes on all ten faces of the
# cube is, at its simplest, a product of ten linear ones, and that takes $D = 4$. The factor supplies this product, and then
# one block is enough.

# %% tags=["nbval-check-output"]
size_error = {size: mean(outcomes) for size, outcomes in by_size.items()}
depth_gain = size_error[1, 48] / size_error[4, 12]
study.check("depth 4 and width 12 beat depth 1 and width 48 over tenfold", depth_gain > 10)
ratios = np.array([size_error[4, 2 * W] / size_error[8, W] for W in widths[:-1]])
study.check("at equal products, depths 4 and 8 agree within a factor of 3", (abs(np.log(ratios)) < np.log(3)).all())
study.check("at width 48, depth 8 gains less than threefold on depth 4", size_error[4, 48] < 3 * size_error[8, 48])
study.check("with the factor, depth 1 beats them all", mean(with_factor[1]) < min(size_error.values()))

# %% [markdown]
# ## The theorem's own sizes
#
# The theorem trains on one fixed sample of $n$ uniform points. It keeps the depth fixed, and prescribes
#
# $$W = n^{d/(2d+4m-8)}, \qquad \varepsilon_1 = n^t, \qquad t = \frac{m-2}{4d+8m-16},$$
#
# for an error that falls like $n^{-t}$. Each formula leaves a constant factor open, which `theory.sizes` sets to 1. With
# $d = 5$ and $m = 4$ the rate is $t = 1/18$. We train with our optimiser and schedule, on such a fixed sample.

# %%
d, m, counts = 5, 4, [2**10, 2**12, 2**14, 2**16, 2**18]
prescribed = {n: theory.sizes(n, d, m) for n in counts}
fixed = dict(d=d, steps=600, points=1024, sampling="uniform", sobol=False)
cases = {n: dict(eps1=eps1, width=W, pool=[n, n], **fixed) for n, (W, eps1) in prescribed.items()}
by_theorem = repeated("theorem", train_one, cases)

t, dirichlet = (m - 2) / (4 * d + 8 * m - 16), exact.interval(w)[0][0]
bias = {n: 1 - exact.interval(w, alpha=eps1)[0][0] / dirichlet for n, (_, eps1) in prescribed.items()}  # as on one axis
rows = [[n, *prescribed[n], bias[n], mean(by_theorem[n])] for n in counts]
plots.Table(["n", "width W", "penalty ε₁", "bias", "training error"], rows, ".3g")

# %%
fig, ax = plt.subplots()
draw(ax, counts, list(by_theorem.values()), "training error", 0)
ax.plot(counts, list(bias.values()), "s-", color=plots.COLORS[1], label="bias of the prescribed penalty")
ax.plot(counts, np.power(counts, -t), "k--", label="the theorem's rate, $n^{-t}$")
ax.set(xlabel="fixed points $n$", ylabel=r"relative error of $\lambda_1$")
ax.legend()
caption = (
    "With the theorem's width and penalty, the training error falls fast with the number of points. The penalty's "
    "bias hardly falls, and makes nearly all of the error."
)
study.figure(fig, "theorem_sizes", caption)

# %% [markdown]
# The whole error is close to $n^{-t}$, but nearly all of it is bias, since the prescribed penalty is so weak: a quarter of a million points
# get $\varepsilon_1 = 2$, and an eigenvalue that is less than half of the true one. Another constant would raise
# $\varepsilon_1$, but the theorem does not say which. The prescribed width, on the other hand, serves well.

# %% tags=["nbval-check-output"]
theorem_fit = rates.fit_power_law(counts, list(map(errors, by_theorem.values())))
study.check("the training error falls faster than n^(−1/2)", theorem_fit.slope < -0.5)
study.check("the bias stays above one half", min(bias.values()) > 0.5, at_any_size=True)
study.check("it is within a third of n^(−t)", all(abs(bias[n] * n**t - 1) < 1 / 3 for n in counts), at_any_size=True)

# %% [markdown]
# ## The dimension
#
# Now every run gets the same small budget, 500 steps of 256 points, at the library's default depth and width. The penalty
# is the library's default for high dimension. The paper spends up to 200,000 steps of 750,000 points, so this shows how the
# difficulty grows with $d$, and not what its recipe can reach.

# %%
dimensions, walls = [2, 5, 10, 20, 40], {"cube": 200, "ball": 100}
cases = {}
for shape, d in itertools.product(walls, dimensions):
    common = dict(d=d, ball=shape == "ball", steps=500, points=256)
    cases[shape, "paper", d] = dict(eps1=walls[shape], recipe="paper", **common)
    cases[shape, "ours", d] = dict(eps1=walls[shape], **common)
    cases[shape, "factor", d] = dict(eps1=math.inf, **common)
by_dimension = repeated("dimension", train_one, cases)

# %%
labels = {"paper": "the paper's recipe", "ours": "our recipe", "factor": "the factor"}
fig, axes = plt.subplots(1, 2, figsize=(10, 4.4), sharey=True)
for ax, shape in zip(axes, walls):
    ax.axhspan(1, 1e3, color="0.92", label="failed")
    for style, (recipe, label) in enumerate(labels.items()):
        draw(ax, dimensions, [by_dimension[shape, recipe, d] for d in dimensions], label, style)
    ax.set(title=shape, xlabel="dimension $d$", ylim=(1e-6, 1e3))
    ticks(ax, dimensions)
axes[0].set_ylabel("training error")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
caption = (
    "The training error against the dimension, at one small budget. The paper's recipe fails first, and then ours. "
    "With the factor, the error grows like a power of the dimension."
)
study.figure(fig, "dimension", caption)

# %% tags=["nbval-check-output"]
error = {case: mean(outcomes) for case, outcomes in by_dimension.items()}
last_solved = {  # the highest dimension with an error below 10%
    (shape, recipe): max((d for d in dimensions if error[shape, recipe, d] < 0.1), default=0)
    for shape, recipe in itertools.product(walls, labels)
}
growth = rates.fit_power_law(dimensions, [errors(by_dimension["cube", "factor", d]) for d in dimensions])
for shape in walls:
    in_order = last_solved[shape, "paper"] < last_solved[shape, "ours"] < last_solved[shape, "factor"]
    study.check(f"on the {shape}, ours gets further than the paper's, and the factor further still", in_order)
study.check("with the factor, the 40-D cube is within 10%", last_solved["cube", "factor"] == 40)
study.check("the 40-D ball is not", last_solved["ball", "factor"] < 40)
study.check("on the cube its error grows more slowly than d⁴", growth.slope + growth.margin < 4)

# %% [markdown]
# ### Why uniform points fail
#
# Leave out the potential. The cube's mode is then $u = \prod_i \sqrt2\,\sin\pi x_i$, with $\int u^2 = 1$. The loss
# estimates that integral by the mean of $u^2$ over $n$ uniform points. The coordinates of such a point are independent, so
# the variance of $u^2$ is
#
# $$\int u^4 - 1 = \Big(\int_0^1 4\sin^4\pi s\;ds\Big)^d - 1 = \Big(\frac32\Big)^d - 1,$$
#
# and the mean has the standard error $\sqrt{((3/2)^d - 1)/n}$. Nearly every uniform point has some coordinate near a wall,
# where $u$ is tiny, and a few rare points carry the whole integral. That is the curse of dimensionality.

# %%
per_axis = integrate.quad(lambda s: 4 * np.sin(np.pi * s) ** 4, 0, 1)[0]
needed = {d: (per_axis**d - 1) / 0.1**2 for d in dimensions}
rows = [[d, per_axis**d - 1, needed[d], 2 ** (d / 2)] for d in dimensions]
plots.Table(["d", "variance of u²", "uniform points for ‖u‖² to 10%", "largest value B of u"], rows, ".3g")

# %% tags=["nbval-check-output"]
study.check("each axis multiplies the fourth moment by 3/2", np.isclose(per_axis, 3 / 2), at_any_size=True)

# %% [markdown]
# The bound does not contradict this; it hides it in a constant. Its statistical term holds for networks with $|u| \le B$,
# and is proportional to powers of $B$ ([notebook 7](07_error_bound.ipynb#The-five-terms-of-the-loss)). To come near the
# mode a network must reach the mode's largest value, $B = 2^{d/2}$. Only the *exponent* of $n$ is free of $d$.
#
# Points drawn with a density near $u^2$ remove this variance. That is what our recipe does, and it leaves the second
# difficulty: to vanish on $2d$ faces, the network must learn a product of $d$ functions. The factor removes that too. It
# flatters the cube, where $c$ is already close to the mode. The ball's mode is far narrower than its $c$, and in forty
# dimensions this budget is too small to learn the difference.
#
# ## The rate in ten dimensions
#
# [Notebook 7](07_error_bound.ipynb#The-rate-as-measured) could read no rate in ten dimensions. With few points the network
# *memorised* them, so that its eigenvalue was low on those points only, and with more it met the optimiser's own error,
# the *floor*. The factor lowers that floor. We draw the fixed sample from the density $\prod_i 30\,x_i^2(1-x_i)^2$, which
# is proportional to $c^2$. The median of five uniform numbers has that density on one axis.


# %%
def bubble_points(n: int, generator: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    x = torch.rand(n, 10, 5, generator=generator, dtype=torch.float64).median(-1).values
    density = (30 * (x * (1 - x)) ** 2).prod(1)
    return x, 1 / (n * density)


def train_on_sample(seed: int, n: int | None, **sizes: object) -> dict:
    """`n=None` draws fresh points at each step."""
    pool = (n, 1) if n else None  # with the factor, no boundary points are needed
    return train_one(seed, 10, math.inf, sampling=bubble_points, pool=pool, **sizes)


# %% [markdown]
# Notebook 7's rule picks the sizes to fit. A size is memorised if, for any seed, training saw less than 0.9 of the true
# eigenvalue. It is at the floor if its error is at most twice that with new points at each step.

# %%
samples = [2**11, 2**12, 2**13, 2**14, 2**15, 2**16]
cases = {n: dict(n=n, width=24, steps=1200, points=2048) for n in [*samples, None]}
by_sample = repeated("rate_factor", train_on_sample, cases)

floor = mean(by_sample[None])
memorised = np.array([min(outcome["seen"] for outcome in by_sample[n]) < 0.9 for n in samples])
at_floor = np.array([mean(by_sample[n]) <= 2 * floor for n in samples])
usable = list(itertools.compress(samples, rates.between(memorised, at_floor)))
fitted = usable if len(usable) >= 3 else samples
rate = rates.fit_power_law(fitted, [errors(by_sample[n]) for n in fitted])
slope = f"{rate.slope:.2f} ± {rate.margin:.2f}".replace("-", "−")
print(f"usable sizes: {usable}; the slope, with its 95% interval, is {slope}")

# %%
fig, ax = plt.subplots()
draw(ax, samples, [by_sample[n] for n in samples], "one fixed sample", 0)
plots.levels(ax, errors(by_sample[None]), "new points at each step", ":", "0.4")
ends = np.array([min(fitted), max(fitted)])
line = rate.factor * ends**rate.slope
ax.plot(ends, line, color=plots.COLORS[1], label=f"fit: slope {slope}")
ax.plot(ends, line[0] * (ends / ends[0]) ** -0.25, "k--", label="the bound's slope, −1/4")
ax.set(xlabel="fixed points $n$", ylabel="training error")
ticks(ax, samples)
ax.legend()
caption = (
    "With the factor, the error in ten dimensions falls as a power of the number of points, faster than the bound."
)
study.figure(fig, "rate_with_factor", caption)

# %% tags=["nbval-check-output"]
study.check("at least three sizes lie between memorising and the floor", len(usable) >= 3)
study.check("the slope is steeper than the bound's −1/4", rate.slope + rate.margin < -1 / 4)

# %% [markdown]
# ## What the defaults give
#
# On a box with more than 20 Dirichlet walls, `Penalized()` takes the factor by itself, and says so in a note. Here is the
# cube with the default sizes. These errors are the reported eigenvalue's, from the Dirichlet value. Each time is for one
# core, and includes the error bars.

# %%
methods = {40: rl.Penalized(**tiny), 20: rl.Penalized(**tiny), 10: rl.Penalized(math.inf, **tiny)}
jobs = {f"default_cube_{d}": Solve(cube(d), 1, method) for d, method in methods.items()}
defaults = dict(zip(methods, study.runs(jobs, timed=True).values()))
misses = {d: abs(run.eigenvalues[0] / (d * dirichlet) - 1) for d, run in defaults.items()}
bars = {d: run.errors[0] / (d * dirichlet) for d, run in defaults.items()}
rows = [[d, misses[d], bars[d], f"{defaults[d].record['seconds']:.0f} s"] for d in sorted(defaults)]
plots.Table(["d", "relative error", "error bar", f"time ({defaults[10].record['hardware']})"], rows, ".1e")

# %% tags=["nbval-check-output"]
study.verify(jobs, dict(zip(jobs, defaults.values())))
for d, tolerance in {10: 5e-4, 20: 2e-3, 40: 1e-2}.items():
    is_right = defaults[d].converged and misses[d] <= min(tolerance, bars[d])
    study.check(f"the {d}-D cube is converged, within its bar and within {tolerance:.0e}", is_right)

# %% [markdown]
# ## Conclusion
#
# These runs do not contradict the bound. It is a fair guide to the size of a deep network, and none to the penalty. The
# curse of dimensionality is still there, in its constant. In practice:
#
# - **The wall.** On a box or a ball, use the factor. It removes the bias and most of the training error.
# - **The depth.** Without the factor, take the paper's four blocks. Fewer lose much, and more gain little.
# - **The width.** With four blocks or more, width and depth can replace each other. Start from the default, which is the
#   larger of 32 and $2d + 8$.
# - **The points.** Draw new ones at each step, where the mode is large. If the sample must be fixed, it needs thousands
#   of points even then, and a result is flagged if the network has memorised it.
# - **The penalty,** if you keep it. Choose it from the bias that you accept, and not from $n$. On the unit cube the bias is
#   about $4/\varepsilon_1$, and `corrected_eigenvalues` removes most of it.

# %% tags=["nbval-check-output"]
study.claim(
    "The error falls with the network's depth and width",
    "as a power of their product",
    f"in 5-D the product predicts the error at depths 4 and 8; depth 1 is {depth_gain:.0f} times worse at an equal one",
    "holds from depth 4 on",
    depth_gain > 10 and (abs(np.log(ratios)) < np.log(3)).all() and size_error[8, 48] < size_error[4, 12],
    section="Depth and width",
)
study.claim(
    "The bound tells how to choose the sizes",
    "width and ε₁ as powers of n",
    f"with constants of 1, {max(counts):,} points leave a bias of {min(bias.values()):.0%} in 5-D",
    "no guide to the penalty",
    min(bias.values()) > 0.5 and mean(by_theorem[max(counts)]) < 0.01,
    section="The theorem's own sizes",
)

# %% tags=["nbval-check-output"]
study.claim(
    "The cost does not grow exponentially with the dimension",
    "implied by the rate",
    f"uniform points have the variance (3/2)^d − 1 on the cube; with the factor, 40-D ends {misses[40]:.0e} off",
    "not with uniform points; with our points and factor, the cube is solved to 40-D",
    error["cube", "paper", 10] > 1 and misses[40] < 1e-2 and growth.slope + growth.margin < 4,
    section="The dimension",
)
study.claim(
    "The error falls as a power of n in high dimension",
    "n^(−1/16)",
    f"in 10-D, with the factor and a fixed network: slope {slope}",
    "holds, and faster",
    len(usable) >= 3 and rate.slope + rate.margin < -1 / 16,
    section="The rate in ten dimensions",
)
study.finish()

# %% [markdown]
# ## Try this
#
# - Add 3 to `depths`. Nine runs train, for about a minute. The degree 8 is just short of the 10 that the product needs.
# - Set `m = 8` in [The theorem's own sizes](#The-theorem's-own-sizes). Fifteen runs train. The theorem now prescribes
#   narrower networks and a slightly stiffer wall, which still leaves a large bias.
