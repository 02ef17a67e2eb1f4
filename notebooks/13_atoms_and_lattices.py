# %% [markdown]
# # 13. Atoms and lattices
#
# **Does the network still find the levels when the problem does not separate?**
#
# A problem with a known answer usually splits into one-dimensional ones, and its modes are products. That flatters a
# network, as [notebook 8](08_subspace.ipynb) admits. Here are three problems whose modes are not products, each for
# another reason: neighbours couple, the walls are slanted, or the potential is singular. Each has an answer from
# elsewhere. `Subspace` gets only the domain and a function to call, and runs with default settings and one seed.

# %% tags=["parameters"]
profile = "standard"  # or "smoke" or "paper"
seed = 0
train = False  # True retrains every run; False trains only those that are not stored
output = ""  # a folder for new runs and figures
device = "cpu"
scheduler = ""  # a Dask scheduler's address

# %% tags=["setup"]
import time
import warnings

import matplotlib.pyplot as plt
import numpy as np
import torch

import ritzlib as rl
from ritzlib.compendium import inseparable, plots
from ritzlib.compendium.cases import Case
from ritzlib.compendium.runs import Measure, Solve
from ritzlib.compendium.study import Study

study = Study("13_atoms_and_lattices", globals())

# %% [markdown]
# ## A lattice: the φ⁴ ring
#
# Eight sites sit on a ring. Each has a coordinate $x_i$ in a double well, and a spring ties it to the next:
#
# $$H = -\Delta + \sum_i \big(-x_i^2 + x_i^4 + \tfrac12 (x_i - x_{i+1})^2\big) = -\Delta + \sum_i \big(x_i^4 - x_i x_{i+1}\big).$$
#
# The quartic terms separate in the sites' coordinates, and the springs in the ring's Fourier modes. No frame serves both.
#
# The reference comes from a *pruned product basis*: products of one-site states, of which only those of low energy are
# kept. The terms of $H$ touch at most two sites, so its matrix is sparse. **Given those terms, this basis is far faster
# than the network**, and it is the method to use on such a lattice. The ring is here as a test: the network is not told
# that the potential is a short sum of products.


# %%
def phi4(x: torch.Tensor) -> torch.Tensor:
    return (x.square().square() - x * x.roll(-1, 1)).sum(1)


def product_basis(seed: int, sites: int, k: int) -> dict:
    started = time.perf_counter()
    levels, uncertainty = inseparable.phi4_levels(sites, k)
    return {"levels": levels, "uncertainty": uncertainty, "seconds": time.perf_counter() - started}


lattice = study.size({"sites": 8, "k": 10}, {"sites": 2, "k": 2})
basis = study.runs({"inseparable_basis": Measure(product_basis, lattice)})["inseparable_basis"]
ring = Case(rl.Problem(rl.Space(lattice["sites"]), phi4), np.array(basis["levels"]))

# %% [markdown]
# ## A region: the simplex
#
# Five particles in the unit interval that cannot pass each other live on the simplex $0 < x_1 < \dots < x_5 < 1$. State
# it as an `rl.Region`: one smooth function for each wall, positive inside, and a box that holds it all. The network is
# multiplied by a cutoff made from these functions, so its modes vanish on every wall.
#
# The determinant $\det[\sin(n_i \pi x_j)]$ is a mode of the cube, and is zero wherever two coordinates meet. So it is a
# mode of the simplex, with the level $\pi^2 \sum n_i^2$ for distinct $n_i$. It is a sum of $5!$ products, and the simplex
# fills $1/5!$ of its box.

# %%
d, k = 5, 6
gaps = [lambda x, i=i: x[:, i + 1] - x[:, i] for i in range(d - 1)]
region = rl.Region([lambda x: x[:, 0], *gaps, lambda x: 1 - x[:, -1]], lower=[0] * d, upper=[1] * d)
simplex = Case(rl.Problem(region), inseparable.fermion_sums((np.pi * np.arange(1, d + k)) ** 2, d, k))

# %% [markdown]
# ## An atom: helium
#
# Two electrons move around a fixed nucleus. In atomic units, with energies in hartrees and lengths in bohrs,
#
# $$H = -\tfrac12 \Delta - \frac{2}{r_1} - \frac{2}{r_2} + \frac{1}{r_{12}} .$$
#
# Where a distance $r$ goes to zero, $Hu$ stays finite only if $\Delta u$ cancels the $1/r$. Since $\Delta r = 2/r$ in three
# dimensions, $u$ needs a term linear in $r$: a *cusp*, which a smooth function of the coordinates cannot form.
# `rl.Particles` is all of $\mathbb R^6$, read as two positions, and it gives the network these distances as inputs.
#
# The reference levels are from G. W. F. Drake, "High precision calculations for helium", *Springer Handbook of Atomic,
# Molecular, and Optical Physics* (2006). Bases made for this atom give far more digits than we do.


# %%
def coulomb(x: torch.Tensor) -> torch.Tensor:
    first, second = x[:, :3], x[:, 3:]
    return 1 / (first - second).norm(dim=1) - 2 / first.norm(dim=1) - 2 / second.norm(dim=1)


electrons = rl.Particles(2, centers=[(0, 0, 0)])
helium = Case(rl.Problem(electrons, coulomb, diffusion=0.5), inseparable.helium(9).spectrum)

# %% [markdown]
# ## The levels
#
# Each run is the call `rl.solve(problem, k)`. Errors are relative to the spectrum's *scale*, which here is its largest
# level in absolute value.

# %%
known = study.size({"ring": ring, "simplex": simplex, "helium": helium}, {"helium": helium})
method = study.size(rl.Subspace(), rl.Subspace(steps=5, width=8, evaluation_points=4096))
jobs = {f"inseparable_{name}": Solve(case.problem, case.k, method) for name, case in known.items()}
stored = study.runs(jobs)
runs = {name: stored[f"inseparable_{name}"] for name in known}
true = {name: known[name].miss(run) / run.record["scale"] for name, run in runs.items()}
bars = {name: run.errors / run.record["scale"] for name, run in runs.items()}

rows = []
for name, case in known.items():
    seconds = f"{runs[name].record['seconds']:.0f} s"
    rows.append([name, case.problem.domain.dim, case.k, true[name].max(), bars[name].max(), seconds])
basis_bar = max(basis["uncertainty"]) / abs(ring.spectrum).max()
rows.append(["ring, by the product basis", lattice["sites"], ring.k, None, basis_bar, f"{basis['seconds']:.1f} s"])
plots.Table(["problem", "d", "k", "worst error / scale", "widest bar / scale", "time"], rows, ".1e")

# %% tags=["nbval-check-output"]
study.verify(jobs, stored)

# %%
fig, axes = plt.subplots(1, len(runs), figsize=(10, 3.4), sharey=True, squeeze=False)
for ax, name in zip(axes[0], runs):
    modes = np.arange(1, known[name].k + 1)
    ax.semilogy(modes, true[name], plots.MARKERS[0], label="distance from the reference")
    ax.semilogy(modes, bars[name], plots.MARKERS[1], fillstyle="none", label="error bar")
    ax.set(xlabel="mode", xticks=modes, title=name)
axes[0, 0].set(ylabel="error / scale")
fig.legend(*axes[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
study.figure(
    fig, "inseparable_errors", "Each level's distance from its reference, and the bar that the solver gave it."
)

# %% [markdown]
# ## Singlets and triplets
#
# We told the solver nothing of spin. But $H$ commutes with the exchange $P$ of the two positions, so each mode is even
# or odd under it. The whole state of two electrons must be odd. An even mode therefore goes with the odd spin state, the
# *singlet*, and an odd mode with the three even ones, the *triplet*. Both kinds are real states of the atom.
#
# A *term symbol* such as 2³P names a state: the outer electron's shell, a superscript 1 for a singlet or 3 for a
# triplet, and S for a round state or P for one with a unit of angular momentum, which has three copies.
#
# To tell singlets and triplets apart, draw points and compare $u(x)$ with $u(Px)$. The ratio $2\sum u(x)\,u(Px) / \sum (u(x)^2 + u(Px)^2)$
# lies between $-1$ and $1$. It is $1$ for an even mode and $-1$ for an odd one, on any points.

# %%
atom = runs["helium"]
x = atom.sample(2048, mode=helium.k - 1, seed=seed)
u, exchanged = atom.eigenfunctions(x), atom.eigenfunctions(np.roll(x, 3, axis=1))
parity = 2 * (u * exchanged).sum(0) / (u**2 + exchanged**2).sum(0)
terms = ["1¹S", "2³S", "2¹S", *["2³P"] * 3, *["2¹P"] * 3]
plots.Table(
    ["state", "Drake (hartrees)", "ours", "bar", "under exchange"],
    [
        [term, level, ours, f"{bar:.1e}", f"{sign:+.3f}"]
        for term, level, ours, bar, sign in zip(terms, helium.spectrum, atom.eigenvalues, atom.errors, parity)
    ],
    ".5f",
)

# %% [markdown]
# A triplet lies below its singlet: an odd mode vanishes where the electrons meet, so they repel each other less.
#
# `plot_marginals` integrates $u^2$ over all coordinates but one. In the ground state both electrons are close to the
# nucleus. In the 2S states one is closer still and the other far out, which gives a peak on a wide base. The two
# electrons have the same density, since $u^2$ is even under exchange.

# %%
fig = atom.plot_marginals(modes=[0, 1, 2], axes=[0, 3])
for ax, electron in zip(fig.axes, ["first", "second"]):
    ax.set(xlabel=f"$x$ of the {electron} electron (bohrs)")
study.figure(fig, "helium_marginals", "The density of each electron along one axis, in helium's three lowest states.")

# %% [markdown]
# ## A spectral line
#
# Light that is polarised along $z$ couples two states by the *transition dipole* $z_{1j} = \int u_1 (z_1 + z_2)\, u_j$.
# The line 1¹S → 2¹P has the *oscillator strength*
#
# $$f = 2 \sum_{j} (\lambda_j - \lambda_1)\, z_{1j}^2 ,$$
#
# summed over the three 2¹P modes. They share one level, so the solver returns them in any rotation. A single $z_{1j}$
# depends on that rotation, and only the sum over the cluster has meaning; `matrix` warns of this. We sum over the 2³P
# modes too. They add nothing, since $z_1 + z_2$ is even under exchange, and the sum then holds even if the solver has
# mixed the two close levels.

# %%
with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # the notes repeat them
    dipole = atom.matrix(lambda x: x[:, 2] + x[:, 5], seed=seed)
print(*dipole.notes, sep="\n")

z, z_bar = abs(dipole.values[0, 3:]), dipole.errors[0, 3:]
gap, gap_bar = atom.eigenvalues[3:] - atom.eigenvalues[0], atom.errors[3:] + atom.errors[0]
strength, published = 2 * gap @ z**2, 0.27616  # Drake's
strength_bar = 2 * (gap + gap_bar) @ (z + z_bar) ** 2 - strength
plots.Table(["line", "Drake's f", "ours", "bar"], [["1¹S → 2¹P", published, strength, strength_bar]], ".5f")

# %% [markdown]
# The value is within a few percent of Drake's, but its bar is too wide to vouch for that. A mode that is off by $\delta$
# moves its level by about $\delta^2$, but a matrix element by about $\delta$. The bar allows for the worst direction of
# that error: that the ground state's lies all far out, where the 2P modes live.
#
# ## Identical particles: lithium
#
# With three electrons, the lowest mode of $H$ puts all three next to the nucleus. *Pauli's principle* forbids that: a
# state must change sign when two electrons of the same spin are exchanged. Lithium has two of spin up and one of spin
# down. So we want the lowest of the modes with $u(x_2, x_1, x_3) = -u(x_1, x_2, x_3)$, where $x_i$ is one position.
#
# In general, let $g$ run over the permutations of like particles, and write $gx$ for the permuted positions. Let
# $\chi(g)$ be 1 for *bosons*. For *fermions*, such as electrons, let it be $-1$ if $g$ takes an odd number of exchanges,
# and 1 otherwise. From any function $f$, form
#
# $$(Pf)(x) = \sum_g \chi(g)\, f(gx) .$$
#
# **$Pf$ has the symmetry.** For one permutation $h$, the products $gh$ run over all permutations once, and
# $\chi(g) = \chi(gh)\,\chi(h)$. So $(Pf)(hx) = \chi(h)\,(Pf)(x)$. If $f$ had the symmetry already, $Pf$ is a multiple of
# $f$. Up to that factor $P$ is a *projection*, and no wanted mode is lost.
#
# **$H$ passes through it.** A permutation of the axes leaves $\Delta$ as it is, and like particles have $w(gx) = w(x)$.
# So $H$ applied to $f(gx)$ is $(Hf)(gx)$, and
#
# $$(HPf)(x) = \sum_g \chi(g)\, (Hf)(gx) .$$
#
# The solver therefore evaluates its usual network $f$, and $Hf$, at the permuted points and adds them with signs. Each
# step costs one pass for each permutation: two for lithium, and 24 for four like particles.
#
# Ask for this with `statistics`. `spins=(2, 1)` makes one group of the first two particles and another of the third. We
# solve the atom with and without it; the second run is short, since it only has to show where the level goes.


# %%
def lithium_potential(x: torch.Tensor) -> torch.Tensor:
    positions = x.reshape(-1, 3, 3)
    repulsion = 1 / (positions - positions.roll(1, 1)).norm(dim=2)
    return (repulsion - 3 / positions.norm(dim=2)).sum(1)


with_pauli = rl.Particles(3, centers=[(0, 0, 0)], statistics="fermions", spins=(2, 1))
without_pauli = rl.Particles(3, centers=[(0, 0, 0)])
brief = study.size(rl.Subspace(steps=1500, evaluation_points=2**17), method)
lithium_jobs = {
    "lithium": Solve(rl.Problem(with_pauli, lithium_potential, diffusion=0.5), 1, method),
    "lithium_without_pauli": Solve(rl.Problem(without_pauli, lithium_potential, diffusion=0.5), 1, brief),
}
lithium_runs = study.runs(lithium_jobs)
lithium, unphysical = lithium_runs.values()

# %% [markdown]
# The exact level is from Z.-C. Yan, M. Tambasco and G. W. F. Drake, Phys. Rev. A 57, 1652 (1998). *Hartree–Fock* is the
# best that $P$ can make of a product of one function for each electron, where the two inner ones share theirs. What
# it lacks is the *correlation energy*: the gain from electrons that keep out of each other's way.

# %%
exact, hartree_fock = inseparable.lithium().spectrum[0], -7.432727
correlation = (lithium.eigenvalues[0] - hartree_fock) / (exact - hartree_fock)
plots.Table(
    ["lithium's lowest level", "hartrees", "bar", "share of the correlation energy"],
    [
        ["ours, without the projection", unphysical.eigenvalues[0], f"{unphysical.errors[0]:.1e}", None],
        ["Hartree–Fock", hartree_fock, None, "0%"],
        ["ours, with the projection", lithium.eigenvalues[0], f"{lithium.errors[0]:.1e}", f"{correlation:.0%}"],
        ["exact", exact, None, "100%"],
    ],
    ".5f",
)

# %% tags=["nbval-check-output"]
study.verify(lithium_jobs, lithium_runs)

# %% [markdown]
# The level without the projection is a true eigenvalue of $H$, but no state of the atom, and the result has a note that
# says so. The difference shows in where the electrons are. `sample` draws positions from $u^2$, and we count the
# electrons at each distance $r$ from the nucleus.

# %%
count, edges = study.size(2**16, 2**9), np.linspace(0, 8, 81)
fig, ax = plt.subplots()
beyond_two = {}
for name, run in {"with the projection": lithium, "without it": unphysical}.items():
    radii = np.linalg.norm(run.sample(count, seed=seed).reshape(-1, 3), axis=1)
    ax.stairs(np.histogram(radii, edges)[0] / count / np.diff(edges), edges, label=name, linewidth=1.8)
    beyond_two[name] = (radii > 2).sum() / count
ax.set(xlabel="distance $r$ from the nucleus (bohrs)", ylabel="electrons per bohr", xlim=(0, 8))
ax.legend()
study.figure(fig, "lithium_shells", "Lithium's radial density. Pauli's principle sends one electron to a second shell.")

# %% [markdown]
# ## More seeds, and more problems
#
# One seed can be lucky. `make seeds` solves these three problems and four more with three seeds each, two runs at a time
# on one core each. `ritzlib.compendium.inseparable` states them: a chain of six coupled *rotors* (angles that
# feel their neighbours), hydrogen, an ellipse
# given as a `Region`, and the 10-D double well of [notebook 14](14_slow_dynamics.ipynb), whose scale is its slow rate.
# One more run on the ring has a `tol`, which buys a second stage with a wider network and more points. It has the
# smallest error of the ring's runs, yet is flagged: its bar, which is many times the error, misses that `tol`.
# We developed the solver on these problems; [notebook 8](08_subspace.ipynb#Random-problems) has random ones.


# %%
def over_seeds(file: str) -> plots.Table:
    by_problem = {}
    for row in study.read(file)["rows"]:
        name = row["problem"] + (f", tol = {row['tol']:.0e}" if row["tol"] else "")
        by_problem.setdefault(name, []).append(row)
    header = ["problem", "d", "k", "converged", "worst error / scale", "widest bar / scale", "error / bar", "longest"]
    rows = [
        [name, seeds[0]["dim"], seeds[0]["k"], f"{sum(row['converged'] for row in seeds)} of {len(seeds)}"]
        + [max(row[column] for row in seeds) for column in ("error", "bar")]
        + [f"{max(row['ratio'] for row in seeds):.2f}", f"{max(row['seconds'] for row in seeds):.0f} s"]
        for name, seeds in by_problem.items()
    ]
    return plots.Table(header, rows, ".1e")


over_seeds("seeds.json")

# %% [markdown]
# It does the same for identical particles. `statistics` speaks of positions alone, so helium's even singlets are its
# `"bosons"`, and its odd triplets its `"fermions"`.
# Beryllium has `spins=(2, 2)`; its level is from S. J. Chakravorty et al., Phys. Rev. A 47, 3649 (1993). Calogero's four
# fermions repel as $2/(x_i - x_j)^2$ in a trap on a line. The last eight rows are particles in a trap that are joined by
# springs. Their modes are a Gaussian times polynomials, which the solver's start holds exactly, so they test the
# projection and not the training. Beryllium is the hardest, and its error differs tenfold between seeds. We developed the
# solver on these problems too.

# %%
over_seeds("seeds_identical.json")

# %% [markdown]
# ## Conclusion
#
# Yes: on all three problems the levels are right to a thousandth of the scale or better, and within their bars. The
# modes carry the physics too. Helium's are singlets and triplets in the right order, though nothing imposed that, and
# they give the strength of its first allowed line. With three electrons the symmetry must be imposed. A sum over
# permutations does that, and gives lithium its second shell and nearly all of its correlation energy. Where a method
# exists that uses a problem's structure, it is the better choice; the network needs none of that structure.

# %% tags=["nbval-check-output"]
slack = {"ring": np.array(basis["uncertainty"])}  # the other references have digits to spare
covered = all((known[name].miss(run) <= run.errors + slack.get(name, 0)).all() for name, run in runs.items())
study.claim(
    "Problems that do not separate",
    "none",
    "; ".join(f"{name}, {known[name].k} levels, up to {true[name].max():.0e} of the scale off" for name in runs)
    + " (1 seed)",
    "three digits or more, within the bars",
    covered and all(run.converged and true[name].max() < 1e-3 for name, run in runs.items()),
    section="The levels",
)
singlet = np.array([term[1] == "¹" for term in terms])
study.check("helium's singlets are even under exchange, and its triplets odd", ((parity > 0) == singlet).all())
study.check("the oscillator strength is within 5% of Drake's", abs(strength / published - 1) < 0.05)
study.claim(
    "Identical particles",
    "none",
    f"lithium {abs(lithium.eigenvalues[0] / exact - 1):.0e} off, with {correlation:.0%} of its correlation energy (1 seed)",
    "below Hartree–Fock, and within the bar",
    lithium.converged and abs(lithium.eigenvalues[0] - exact) <= lithium.errors[0] and correlation > 0.95,
    section="Identical particles: lithium",
)
study.check("without the projection the level is over a hartree too low", unphysical.eigenvalues[0] < exact - 1)
study.check("that result has a note on statistics", any("statistics" in note for note in unphysical.notes))
outer, unphysical_outer = beyond_two.values()
study.check("the projection puts most of one electron beyond two bohrs", outer > 0.8 and unphysical_outer < 0.3)
study.finish()

# %% [markdown]
# ## Try this
#
# - Set `d, k = 4, 6`. The simplex trains anew, and its reference follows.
# - Put the second electron's coordinate in with a minus sign, `x[:, 2] - x[:, 5]`. That is odd under exchange, so `z`
#   moves from the singlets to the triplets. The sum is no longer the oscillator strength.
# - Give helium's `electrons` the argument `statistics="fermions"`, and solve for four levels. Only triplets remain.
# - Solve the `problem` of `inseparable.hydrogen()` for five levels. They are $-1/2$ and, four times, $-1/8$.
