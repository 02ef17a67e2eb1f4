# %% [markdown]
# # 14. Slow dynamics
#
# **How fast does a particle hop between two wells, and along which coordinate?**
#
# A molecule that changes its shape rattles in one well of its energy for a long time, and then hops to another. A
# simulation must wait for the hops. An eigenvalue problem gives their rate directly, and its mode tells which of the
# many coordinates matters. In one dimension we test the rate against Kramers' law, the classical formula for a high
# barrier. Then we hide the wells in ten dimensions, on a line and on a ring.
#
# The solver is `Subspace`, of [notebook 8](08_subspace.ipynb). A *mode* is an eigenfunction, and a *bar* is the
# solver's own estimate of an eigenvalue's error. A result is *flagged* if the solver doubts it, and otherwise
# *converged*.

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
import torch

import ritzlib as rl
from ritzlib.compendium import inseparable, plots
from ritzlib.compendium.runs import Solve
from ritzlib.compendium.study import Study

study = Study("14_slow_dynamics", globals())

# %% [markdown]
# ## Rates are eigenvalues
#
# A particle has the energy $V(x)$ at the place $x \in \mathbb R^d$. The valleys of $V$ are its *wells*, and a hill
# between two is a *barrier*. The particle slides downhill, and heat kicks it at random. In a short time $\delta s$, its
# place $X$ changes by
#
# $$\delta X = -\nabla V(X)\,\delta s + \sqrt{2kT\,\delta s}\;Z .$$
#
# Here $Z$ is a new vector of $d$ standard normal numbers at each step, and $kT$, which is one symbol, is the
# temperature as an energy. This is *Langevin dynamics*. After a long time the particle is in *equilibrium*: its place
# has a probability density proportional to $\rho = e^{-V/kT}$.
#
# Follow any function $u(X)$ of the place. Expand it to second order in $\delta X$, and average over $Z$. Its mean
# changes by $(kT\,\Delta u - \nabla V \cdot \nabla u)\,\delta s$; this is Itô's formula. So if $u$ solves
#
# $$-kT\,\Delta u + \nabla V \cdot \nabla u = \lambda u ,$$
#
# then the mean of $u(X)$ decays with the time $s$ as $e^{-\lambda s}$. The eigenvalue is a *rate*. Multiply by $\rho$,
# and the equation becomes $-\operatorname{div}(kT \rho \nabla u) = \lambda \rho u$. This is the library's eigenvalue
# problem, with no potential $w$, and `rl.Langevin` states it. Multiplying by $u$ and integrating by parts gives its
# Rayleigh quotient,
#
# $$\lambda = kT \int \rho\, |\nabla u|^2 \Big/ \int \rho\, u^2 .$$
#
# As in [notebook 1](01_penalized_form.ipynb), each mode $u_j$ minimises this among the functions orthogonal to the
# earlier ones, here with the weight $\rho$. The constant $u_1$ gives $\lambda_1 = 0$: equilibrium does not decay. With
# two equal wells, a function that is $-1$ in one and $1$ in the other is orthogonal to it. It has a gradient only on
# the barrier, where $\rho$ is tiny. So $\lambda_2$ is tiny too, and we call it the *slow rate*. The mean of that
# function is the difference between the two wells' probabilities, which hops in either direction even out. So
# $\lambda_2$ is the sum of the rates of hopping there and back.
#
# ## Kramers' law
#
# Take one coordinate $t$, with $kT = 1$ and $V = b\,(t^2 - 1)^2$. The wells are at $t = \pm 1$, and the barrier between
# them has the height $b$. Let $u$ rise from $-1$ to $1$ between the wells, and be constant beyond. The quotient's
# numerator is least if $(\rho u')' = 0$, that is, for $u' = 2e^{V} / \int_{-1}^1 e^V$, and it is then
# $4 / \int_{-1}^1 e^V$. In the denominator, $u^2 \approx 1$ wherever $\rho$ is not tiny. So
#
# $$\lambda_2 \approx 4 \Big/ \Big(\int_{-1}^{1} e^{V} \int_{-\infty}^{\infty} e^{-V}\Big) .$$
#
# For a high barrier the first integral comes from its top, and the second from the two wells' bottoms. Replace $V$ by a
# parabola at each. The integrals become Gaussian, with the values $e^b\sqrt{2\pi/|V''(0)|}$ and $2\sqrt{2\pi/V''(1)}$,
# and *Kramers' law* follows:
#
# $$\lambda_2 \approx \frac{\sqrt{V''(1)\,|V''(0)|}}{\pi}\, e^{-b} = \frac{4\sqrt2\, b}{\pi}\, e^{-b} .$$
#
# Keeping the cubic and quartic terms of $V$ too multiplies each integral by about $1 + 3/(16b)$, and so the rate by
# $1 - 3/(8b)$. Up to three dimensions the solver needs neither a network nor random points
# ([notebook 9](09_drums.ipynb)), so these solves take only moments.


# %%
def on_line(barrier: float) -> rl.Result:
    return rl.solve(rl.Langevin(rl.Space(1), lambda x: barrier * (x[:, 0] ** 2 - 1) ** 2, kT=1), k=2)


heights = np.array(study.size([1.0, 2, 4, 6, 8, 12, 16, 20], [20.0]))
lines = [on_line(float(b)) for b in heights]
rates = np.array([line.eigenvalues[1] for line in lines])
ratios = rates / [inseparable.kramers_rate(b) for b in heights]
plots.Table(
    ["barrier / kT", "rate", "bar / rate", "rate / Kramers", "1 − 3/(8b)"],
    [
        [f"{b:g}", f"{rate:.6e}", f"{line.errors[1] / rate:.0e}", ratio, 1 - 3 / (8 * b)]
        for b, line, rate, ratio in zip(heights, lines, rates, ratios)
    ],
    ".4f",
)

# %% [markdown]
# ## Ten dimensions
#
# Now let $t = a \cdot x$ for a random unit vector $a$ in $\mathbb R^{10}$, and let $y = x - ta$ be the part of $x$
# perpendicular to $a$:
#
# $$V = b\,(t^2 - 1)^2 + \tfrac12 c\, \|y\|^2, \qquad c = 4b .$$
#
# The problem *separates*: $t$ and $y$ move independently. Each component of $y$ is a mode with the rate $c$, as the
# equation above shows, and that is fast. So the slow rate is that of one dimension, which the table calls exact. The
# solver does not know this: it gets $V$ as a function of ten coordinates, all of which enter $t$. This tests its search
# for the wells and for $a$, and a small rate. It does not test a curved path between the wells.

# %%
dim, barriers = 10, study.size([2, 4], [2])
wells = {b: inseparable.slanted_double_well(dim, k=2, barrier=b) for b in barriers}
method = study.size(rl.Subspace(), rl.Subspace(steps=5, width=8, evaluation_points=4096))
jobs = {f"slow_barrier_{b}": Solve(case.problem, case.k, method) for b, case in wells.items()}
stored = study.runs(jobs)
runs = {b: stored[f"slow_barrier_{b}"] for b in barriers}
misses = {b: wells[b].miss(run)[1] / wells[b].spectrum[1] for b, run in runs.items()}
plots.Table(
    ["barrier / kT", "Kramers", "exact", "ours", "error / rate", "bar / rate", "time"],
    [
        [b, inseparable.kramers_rate(b), wells[b].spectrum[1], run.eigenvalues[1], f"{misses[b]:.1e}"]
        + [f"{run.errors[1] / wells[b].spectrum[1]:.1e}", f"{run.record['seconds']:.0f} s"]
        for b, run in runs.items()
    ],
    ".5f",
)

# %% tags=["nbval-check-output"]
study.verify(jobs, stored)

# %%
grid = np.linspace(1, heights.max(), 200)
law = np.array([inseparable.kramers_rate(b) for b in grid])
sampled = np.array([run.eigenvalues[1] for run in runs.values()])
fig, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8))
left.semilogy(grid, law, "k-", linewidth=1, label="Kramers' law")
left.semilogy(heights, rates, plots.MARKERS[0], label="d = 1")
left.semilogy(barriers, sampled, plots.MARKERS[1], fillstyle="none", markersize=10, label=f"d = {dim}")
right.axhline(1, color="k", linewidth=1)
right.plot(grid, 1 - 3 / (8 * grid), "k:", linewidth=1, label="$1 - 3/(8b)$")
right.plot(heights, ratios, plots.MARKERS[0])
over_law = sampled / [inseparable.kramers_rate(b) for b in barriers]
right.plot(barriers, over_law, plots.MARKERS[1], fillstyle="none", markersize=10)
left.set(xlabel="barrier $b$ / kT", ylabel=r"slow rate $\lambda_2$")
right.set(xlabel="barrier $b$ / kT", ylabel="slow rate / Kramers' law")
left.legend()
right.legend()
study.figure(fig, "kramers_law", "The slow rate of a double well, and its ratio to Kramers' law, against the barrier.")

# %% [markdown]
# Why only low barriers in ten dimensions? Above three, the integrals are means over random points. Their error is set
# by the fast rates, such as $c$, at which the particle settles within a well, and it does not shrink with $e^{-b}$. A
# far slower rate is lost in that error, and the result is flagged once a rate's bar is over half of the rate. Only up
# to three dimensions does the bar shrink with the rate.
#
# ## The slow mode is a reaction coordinate
#
# The *slow mode* $u_2$ is the quantity that the particle remembers longest. It is nearly constant in each well and
# steps between them, so it measures the progress of a hop: it is a *reaction coordinate*. Here it should depend on $t$
# alone, and then $\nabla u_2 = u_2'(t)\, a$ points along $a$ everywhere. Its mean over the equilibrium should recover
# $a$, up to sign.
#
# We test this for the lower barrier. A result's `sample` draws points from $\rho u_j^2$, which for the constant $u_1$
# (`mode=0`) is the equilibrium. The modes have $\int \rho u_j^2 \approx 1$, so their size depends on the dimension. The
# ratio $u_2/u_1$ has the mean square 1 in any dimension, so that is what we compare with the mode in one dimension.

# %%
b, hidden = barriers[0], inseparable.slant(dim)
x = runs[b].sample(2048, mode=0, seed=seed)
u, mean_gradient = runs[b].eigenfunctions(x), runs[b].gradients(x)[:, 1].mean(0)
sign = np.copysign(1, mean_gradient @ hidden)  # a mode's sign is arbitrary
t, slow = x @ hidden, sign * u[:, 1] / abs(u[:, 0]).mean()
found = sign * mean_gradient / np.linalg.norm(mean_gradient)
print(f"The mean gradient is {np.degrees(np.arccos(min(found @ hidden, 1))):.2f}° from the hidden direction.")

# %%
along = np.linspace(-1.6, 1.6, 201)
constant, step = on_line(b).eigenfunctions(along[:, None]).T
coordinates = np.arange(1, dim + 1)
fig, (left, middle, right) = plt.subplots(1, 3, figsize=(11, 3.6))
left.plot(x[:, 0], slow, ".", markersize=2, alpha=0.5)
left.set(xlabel="a given coordinate, $x_1$", ylabel="slow mode $u_2 / u_1$")
middle.plot(t, slow, ".", markersize=4, alpha=0.5, label=f"d = {dim}")
middle.plot(along, np.sign(step @ along) * step / abs(constant).mean(), "k-", linewidth=1, label="d = 1")
middle.set(xlabel=r"the hidden coordinate, $t = a \cdot x$", ylabel="slow mode $u_2 / u_1$")
right.bar(coordinates, hidden, color="0.8", label="hidden direction $a$")
right.plot(coordinates, found, plots.MARKERS[0], label="mean gradient")
right.set(xlabel="axis", ylabel="component of the unit vector", xticks=coordinates)
middle.legend()
right.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
caption = "The slow mode at sampled points, against a given coordinate and the hidden one, and its mean gradient."
study.figure(fig, "reaction_coordinate", caption)

# %% [markdown]
# ## Three wells on a ring
#
# Here the path between the wells is curved. Let $r$ and $\theta \in [-\pi, \pi]$ be the polar coordinates of
# $(x_1, x_2)$, and
#
# $$V = g(\theta) + 2(r - 1)^2 + 5e^{-5r^2} + 5\sum_{i>2} x_i^2, \qquad
# g(\theta) = \begin{cases} 0.6 - 0.4\cos 3\theta & |\theta| \le \pi/3 \\ \big(1 - (3|\theta|/\pi - 1)^2\big)^2 & |\theta| > \pi/3 . \end{cases}$$
#
# The two terms in $r$ hold the particle near the unit circle, and on it $g$ has wells at $\theta = 0$ and $\pm 2\pi/3$.
# At the origin $V$ has no limit, since it still depends on $\theta$. This is the first example of EigenPDE-NN, a public
# code for such eigenvalue problems, which poses it in 50 dimensions. Each $x_i$ beyond the second is a mode with the
# rate 10. So the lower rates are those of the plane, where the solver needs no random points. We compare $\lambda_2$,
# $\lambda_3$ and $\lambda_4$ there and in ten dimensions.
#
# Near the origin $\nabla V$ grows as $1/r$, which makes the sampled integrals noisy. So this run takes twice the default
# steps, and four times the points for its final estimate. Its bars still vary much with the seed. They rest on the mean
# square of the equation's residual, which holds $\nabla V$, and $1/r^2$ has no finite integral in the plane. One point
# near the origin can thus widen a bar enough to flag the result. So can the solver's scan for jumps, if it passes there.
# A flagged run may also be less accurate, so read its bars.


# %%
def ring(x: torch.Tensor) -> torch.Tensor:
    r, theta = x[:, :2].norm(dim=1), torch.atan2(x[:, 1], x[:, 0]).abs()
    g = torch.where(theta > np.pi / 3, (1 - (3 * theta / np.pi - 1) ** 2) ** 2, 0.6 - 0.4 * torch.cos(3 * theta))
    return g + 2 * (r - 1) ** 2 + 5 * torch.exp(-5 * r**2) + 5 * x[:, 2:].square().sum(1)


longer = study.size(rl.Subspace(steps=5400, evaluation_points=2**21), method)
rings = {
    "slow_ring_plane": Solve(
        rl.Langevin(rl.Box([-4, -4], [4, 4]), ring, kT=1), 4, rl.Subspace(tol=study.size(1e-4, 1))
    ),
    "slow_ring": Solve(rl.Langevin(rl.Space(study.size(dim, 4)), ring, kT=1), 4, longer),
}
in_plane, in_space = study.runs(rings).values()
ring_misses = abs(in_space.eigenvalues - in_plane.eigenvalues)
print(f"In {dim}-D the result is {'converged' if in_space.converged else 'flagged'}.")
columns = in_plane.eigenvalues, in_plane.errors, in_space.eigenvalues, in_space.errors
plots.Table(["rate in the plane", "its bar", f"rate in {dim}-D", "its bar"], np.transpose(columns)[1:].tolist(), ".5f")

# %% [markdown]
# ## Conclusion
#
# The rate of hopping is the second eigenvalue. In one dimension it approaches Kramers' law as the barrier grows, and
# over a high barrier the law's first correction explains most of what is left. In ten dimensions the network finds the
# rate over a low barrier, within its bar. Its slow mode tells the two wells apart, and the mode's mean gradient points
# from one to the other. On the ring it finds all three wells, and the three slowest rates within their bars. Unless the
# run is flagged, they are right to 1%.

# %% tags=["nbval-check-output"]
study.check("the rates on the line are converged", all(line.converged for line in lines), at_any_size=True)
study.check(
    "over the highest barrier Kramers' law holds to 3%, and with its correction to 0.3%",
    abs(ratios[-1] - 1) < 0.03 and abs(ratios[-1] - (1 - 3 / (8 * heights[-1]))) < 0.003,
    at_any_size=True,
)
study.claim(
    "Rates of hopping between two wells",
    "none",
    f"up to {max(misses.values()):.1e} off in {dim}-D, over barriers up to {max(barriers)} kT (1 seed)",
    "within 2%, for low barriers",
    all(run.converged and misses[b] < 0.02 and wells[b].miss(run)[1] <= run.errors[1] for b, run in runs.items()),
    section="Ten dimensions",
)
study.check("the slow mode's sign tells the wells apart", np.mean(slow * t > 0) > 0.9)
study.check("its mean gradient points along the hidden direction", found @ hidden > 0.9)
study.check(
    "the ring's three wells are found, and its rates are within their bars",
    len(in_space.modes.wells) == 3 and (ring_misses <= in_space.errors + in_plane.errors).all(),
)
is_close = (ring_misses < 0.01 * in_plane.eigenvalues)[1:].all()
study.check("they are within 1%, unless the run is flagged", is_close or not in_space.converged)
study.finish()

# %% [markdown]
# ## Try this
#
# - Add `40` at the end of `heights`. The slow rate falls below the rounding error of the fast ones, and still follows
#   the law.
# - Add `12` at the end of `barriers`. One run trains. Compare its bar with its rate, and read `runs[12].doubts`, which
#   lists any reasons to flag it.
# - Set `b = barriers[-1]` in [the section on the slow mode](#The-slow-mode-is-a-reaction-coordinate). The step is
#   steeper, and fewer points lie on it.
