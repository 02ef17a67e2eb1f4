# %% [markdown]
# # 10. Your own problem
#
# **How do I state, solve, check and save my own eigenvalue problem?**
#
# `ritzlib` finds the lowest eigenvalues of
#
# $$-\operatorname{div}(A \nabla u) + w u = \lambda \rho u .$$
#
# You give a domain and the coefficients, in any units. This notebook is the manual: three worked examples, then a table
# of the interface and its limits. Outside the compendium you need only `import ritzlib as rl`; `study` stores the
# longer runs.

# %% tags=["parameters"]
profile = "standard"  # or "smoke" or "paper"
seed = 0
train = False  # True retrains every run; False trains only those that are not stored
output = ""  # a folder for new runs and figures
device = "cpu"
scheduler = ""  # a Dask scheduler's address

# %% tags=["setup"]
import itertools
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from scipy import constants, optimize

import ritzlib as rl
from ritzlib.compendium import pitfalls, plots
from ritzlib.compendium.runs import Measure, Solve
from ritzlib.compendium.study import Study

study = Study("10_your_own_problem", globals())

# %% [markdown]
# ## State and solve: a quantum well in SI units
#
# An electron sits in a 10 nm layer between two barriers of 0.3 eV. Its effective mass is $0.067\,m_e$ inside and
# $0.092\,m_e$ outside, as is typical of GaAs in AlGaAs. Then $A = \hbar^2/2m$, and both $A$ and $w$ jump.
#
# A coefficient is a number, or a function from points of shape `(n, d)` to values of shape `(n,)`, written with NumPy
# or torch. It is only ever called, never differentiated. If it works with both and they disagree, `solve` warns.

# %%
half, barrier, k = 5e-9, 0.3 * constants.eV, 3
inner, outer = (constants.hbar**2 / (2 * mass * constants.m_e) for mass in (0.067, 0.092))

well = rl.Problem(
    rl.Space(1),
    potential=lambda x: np.where(abs(x[:, 0]) < half, 0, barrier),
    diffusion=lambda x: np.where(abs(x[:, 0]) < half, inner, outer),
)
result = rl.solve(well, k)
result

# %%
study.figure(result.plot(), "quantum_well", "The lowest states of an electron in the quantum well.")

# %% [markdown]
# ## Read the result
#
# - `eigenvalues` are the $k$ lowest, ascending, with multiplicity. Here they are in joules.
# - `errors` estimates the absolute distance of each from the true one. It is an estimate, not a proof.
# - `residuals` are $\|Hu - \lambda\rho u\|$. `clusters` groups the modes whose bars overlap: within a cluster only the
#   span of the eigenfunctions means anything.
# - `converged` is False when the values should not be trusted. Then `solve` warns once, and `doubts` says why.
#
# This well has a closed form to check against. Matching $u$ and $Au'$ at the edge gives
# $qL = j\pi/2 + \arctan(A_\text{out}\kappa / A_\text{in} q)$, with half-width $L$, wave number $q$ and decay rate $\kappa$.


# %% tags=["nbval-check-output"]
def mismatch(share: float, j: int) -> float:
    q, kappa = np.sqrt(share * barrier / inner), np.sqrt((1 - share) * barrier / outer)
    return q * half - j * np.pi / 2 - np.arctan2(outer * kappa, inner * q)


bound = int(np.ceil(np.sqrt(barrier / inner) * half / (np.pi / 2)))  # the number of states below the barrier
levels = barrier * np.array([optimize.brentq(mismatch, 0, 1, (j,), xtol=1e-15) for j in range(bound)])
agree = k <= bound and result.converged and (abs(result.eigenvalues - levels[:k]) <= result.errors).all()
study.check("the levels are those of the square well's closed form", agree, at_any_size=True)
study.check("their bars are below 1e-8", result.errors.max() < 1e-8 * levels[:k].max(), at_any_size=True)
print("meV:", (1000 * result.eigenvalues / constants.eV).round(4))

# %% [markdown]
# A well binds only a few states. Ask for one more, and the result says so.

# %% tags=["nbval-check-output"]
with warnings.catch_warnings(record=True) as caught:
    too_many = rl.solve(well, bound + 1)
print(*(warning.message for warning in caught))
study.check("one state too many is flagged, once", not too_many.converged and len(caught) == 1, at_any_size=True)

# %% [markdown]
# ## A rate of escape
#
# A particle that diffuses in an energy $V$ at the temperature $kT$ forgets its start at the rates $\lambda$ of
# $-kT\,\Delta u + \nabla V\cdot\nabla u = \lambda u$. That is our problem with $\rho = e^{-V/kT}$ and $A = kT\rho$, and
# `rl.Langevin` states it. The first rate is zero. In a double well the second is the rate of hopping, and however tiny
# it is, up to three dimensions it gets a bar of its own size. `rl.Langevin` works above three dimensions too, but there a
# rate far below the next ones may be smaller than its bar.

# %%
rl.solve(rl.Langevin(rl.Space(1), energy=lambda x: (x[:, 0] ** 2 - 1) ** 2, kT=0.03), k=3)

# %% [markdown]
# ## Six dimensions: a ring of bonds
#
# Six bonds stretch by $r_1, \dots, r_6$. Each is a Morse oscillator, $D y_i^2$ with $y_i = 1 - e^{-a r_i}$, and
# neighbours around the ring couple by $\kappa\, y_i y_{i+1}$. The numbers are made up, of the size of a C–H stretch.
# Energies are in cm⁻¹ and lengths in ångström.

# %%
bonds, D, steepness, coupling = 6, 41_000, 1.8, 2000
states = bonds + 1
kinetic = constants.hbar**2 / (2 * 0.93 * constants.u * constants.angstrom**2) / (100 * constants.h * constants.c)


def stretch_energy(r: torch.Tensor) -> torch.Tensor:
    y = 1 - torch.exp(-steepness * r)
    return (D * y**2 + coupling * y * y.roll(1, 1)).sum(1)


ring = rl.Problem(rl.Space(bonds), stretch_energy, diffusion=kinetic)

# %% [markdown]
# The call is again `rl.solve(ring, states)`, for the ground state and the six fundamentals. It trains a
# network, so the next cell reads the stored result, unless you have changed the problem.

# %%
method = study.size(rl.Subspace(), rl.Subspace(steps=5, width=8, evaluation_points=4096))
jobs = {"own_ring": Solve(ring, states, method)}
vibrations = study.runs(jobs)["own_ring"]
vibrations

# %% [markdown]
# The ring's symmetry makes two pairs, and the table shows them as clusters. For a check, note that this potential is a
# short sum of products. A classical basis of products of one-bond states then serves, and is far faster than we are.
# The network is for potentials without such a form.

# %% tags=["nbval-check-output"]
r = np.linspace(-0.6, 1.6, 120)
apart, y = np.subtract.outer(*[np.arange(len(r))] * 2), 1 - np.exp(-steepness * r)
curvature = np.where(apart, 2 * (-1.0) ** apart / np.maximum(apart**2, 1), np.pi**2 / 3)  # in a basis of sincs
one_bond, vectors = np.linalg.eigh(kinetic * curvature / (r[1] - r[0]) ** 2 + np.diag(D * y**2))
excited = itertools.combinations_with_replacement(range(bonds + 1), 5)  # up to five quanta; index `bonds` is none
quanta = np.array([np.bincount(chosen, minlength=bonds + 1)[:bonds] for chosen in excited])
Y, same = (vectors.T * y @ vectors)[quanta[:, None], quanta], quanta[:, None] == quanta
H = np.diag(one_bond[quanta].sum(1))
for i in range(bonds):
    H += coupling * Y[..., i] * Y[..., i - 1] * np.delete(same, [i, i - 1], 2).all(2)
miss = abs(vibrations.eigenvalues - np.linalg.eigvalsh(H)[:states])
study.verify(jobs, {"own_ring": vibrations})
agree = (miss <= vibrations.errors).all() and miss.max() < 0.1
study.check("the levels are those of the Morse ring's product basis, within their bars and to 0.1 cm⁻¹", agree)
study.check("it has two pairs", vibrations.converged and vibrations.clusters == [[0], [1], [2, 3], [4, 5], [6]])

# %% [markdown]
# ## Look
#
# `plot` draws curves, heat maps or, above two dimensions, slices. By default a slice passes through or near the
# mode's peak, along two axes that show its nodes. `plot_marginals` draws the densities $\rho u^2$ along single axes,
# with all others integrated out. Each plot returns a matplotlib figure.

# %%
shown = sorted({*range(states)[:3], states - 1})
study.figure(vibrations.plot(shown), "ring_modes", "Slices through the ring's lowest modes and its last one.")

# %%
study.figure(vibrations.plot_spectrum(), "ring_spectrum", "The ring's levels, with their error bars and clusters.")

# %%
study.figure(vibrations.plot_training(), "ring_training", "The course of the ring's training.")

# %% [markdown]
# ## Keep, and go on
#
# A result is one file, without pickle, and loads without your functions. `eigenfunctions` maps points `(n, d)` to
# values `(n, k)`, orthonormal in $\int \rho u_i u_j$ (on sampled points, to a percent or two).
# A file holds no code, so if $\rho$ is a function or the domain is a
# `Region`, hand the problem back: `rl.load(path, problem=problem)`.
#
# To train further, pass a result as `start`: `rl.solve(ring, states, rl.Subspace(tol=1e-6), start=loaded)`. On sampled
# points, a `tol`, or a `start` from the same problem, allows a second, longer stage, with a wider network and a larger
# batch, unless you set `steps`. A `start` from a nearby problem keeps the sizes, and stops as soon as its bars meet the aim.
# A `start` with a smaller k, one whose wells have changed, or one from release 0.1.0, is trained anew. With
# `checkpoint="ring.pt"` the solver saves its state as it trains, and the same call resumes from there. Ctrl-C returns the
# result so far, flagged.

# %% tags=["nbval-check-output"]
with tempfile.TemporaryDirectory() as folder:
    vibrations.save(Path(folder) / "ring.npz")
    loaded = rl.load(Path(folder) / "ring.npz")
points = np.full((2, bonds), 0.05)
same = np.array_equal(loaded.eigenfunctions(points), vibrations.eigenfunctions(points))
study.check("the loaded result has the same eigenfunctions", same, at_any_size=True)

# %% [markdown]
# ## The interface and its limits
#
# `Subspace` uses Gauss rules up to three dimensions. Above, and on a `Region` or `Particles` of any dimension, it trains
# a network on *sampled points*, as [notebook 8](08_subspace.ipynb) derives.
#
# | What | How | Limits |
# |:--|:--|:--|
# | Box | `rl.Box(lower, upper)`; sides `(axis, "lower")`, `(axis, "upper")` | any end may be `math.inf` or `-math.inf` |
# | Ball or shell | `rl.Ball(dim, radius=1, center=None, inner_radius=0)`; sides `"inner"`, `"outer"` | |
# | Polygon | `rl.Polygon(vertices, holes=())`; side `i` runs from vertex `i` to the next | 200 vertices; many sharp corners, or a very thin shape, may end flagged |
# | All of space | `rl.Space(dim)` | bound states only; sizes from 1e-15 to 1e15 |
# | Region | `rl.Region(walls, lower, upper)`: the points of a finite box where all the functions `walls` are positive | smooth torch functions, one for each smooth piece of the boundary; Dirichlet walls only; the box must hold the region |
# | Particles | `rl.Particles(n, dim=3, centers=())`, read as `x.reshape(-1, n, dim)`; see [notebook 13](13_atoms_and_lattices.ipynb) | cusps only where two meet, or at a centre; n times the number of centres is at most 1000 |
# | Identical particles | `rl.Particles(n, statistics="fermions", spins=(2, 1))`, or `"bosons"`; `spins` gives the size of each group | at most 48 permutations, each a pass through the network; coefficients that an exchange changes are refused; the total spin is not fixed |
# | Coefficients | `rl.Problem(domain, potential=w, diffusion=A, density=ρ)` | real, with A and ρ positive; up to 3-D, boxes and `Space` resolve jumps across an axis |
# | Relaxation rates | `rl.Langevin(domain, energy, kT)`; walls reflect | any dimension, but no `Region`; with Gauss rules, wells that differ by over 570 kT are flagged; so is a rate whose bar is over half of it |
# | Anisotropy | `diffusion` as d numbers or a d×d matrix | constant, symmetric, positive definite |
# | Walls | `boundary="dirichlet"`, `"neumann"`, `"periodic"`, `rl.Robin(α)` for n·A∇u + αu = 0, or a dict of these by side | periodic on boxes only; sides left out are Dirichlet |
# | Solve | `rl.solve(problem, k, method, seed, device, progress, checkpoint, start, callback)` | one seed gives one answer on one CPU, and not on a GPU |
# | Default method | `rl.Subspace(tol, steps, width)`; see `help(rl.Subspace)` | d ≤ 64; k ≤ 200 with Gauss rules, and k ≤ 128 on sampled points |
# | The paper's method | `rl.Penalized(boundary_penalty, constraint_penalty)`; also gives `corrected_eigenvalues` | k ≤ 20; no infinite domain, no periodic sides; about 1% |
# | The same, with exact walls | `rl.Penalized(boundary_penalty=math.inf)`; see [notebook 15](15_size_and_dimension.ipynb) | a `Box` or `Ball`; the default on a box with over 20 Dirichlet walls |
# | Your own parts | `rl.Penalized(network=, optimizer=, sampling=, loss=)`; see [notebook 12](12_your_own_method.ipynb) | `rl.load(path, network=)` needs the same network |
# | Checkpoints | `rl.solve(..., checkpoint=path)`; the same call resumes | `Penalized`, and `Subspace` on sampled points |
# | Values and gradients | `result.eigenfunctions(x)` is `(n, k)`; `result.gradients(x)` is `(n, k, d)` | no error bars; zero outside the domain |
# | Matrix elements | `values, errors = result.matrix(f)` for ∫ρ uᵢ f uⱼ, each `(k, k)` | wider bars than the eigenvalues'; within a cluster only sums over it have meaning; may miss a very narrow feature of f |
# | Densities | `result.sample(n, mode=0)` draws points from ρu²; `result.plot_marginals(modes, axes)` | the points are only nearly independent |
# | Files | `result.save(path)`, `rl.load(path, problem=None)` | `matrix`, `sample` and `plot_marginals` need `problem` unless the file knows ρ to be constant, and so do a `Region`'s modes; another problem is refused |
#
# `tol` is relative to the spectrum's *scale*: the larger of $|\lambda_1|$ and $|\lambda_k|$, or the first gap if that is
# larger still. A result that misses your `tol` is not converged. Without one, the solver aims at $10^{-8}$ and accepts
# $10^{-5}$ with Gauss rules; on sampled points it aims at $2 \cdot 10^{-5}$ and accepts $10^{-2}$. So read `errors`.
#
# On `Space`, a potential may fall away far from its well, as force fields do. You then get the well's levels and a note
# that says so. They are converged only if they do not depend on how far out the solver looks.
#
# No method that only calls a function can see a feature between its points. The solver searches on far more points
# than it integrates on, and flags what it finds and cannot resolve, such as a jump along a curve.
# [Notebook 9](09_drums.ipynb#Boxes:-piecewise-polynomials) gives the narrowest feature that it is sure to see.
#
# ## How far the search for wells looks
#
# A mode in a well that the solver does not know leaves no trace in the others. So every solve by `Subspace` begins with one
# search, which [notebook 8](08_subspace.ipynb#Wells-from-Gaussians) describes. No search of a black box is complete. A
# *width* is the standard deviation of $u^2$ for a well's lowest state.
#
# - **How far.** From each well that may hold a mode, it looks out to 10,000 widths, or across a bounded domain. Before that,
#   it looks from the domain's centre, more coarsely, at all distances from 1e-15 to 1e15.
# - **How finely.** It calls the coefficients at $2^{15+d}$ points, and at $2^{19}$ above four dimensions, shared among the
#   wells that a round has found. Their spacing is about 0.03% of the distance in one dimension, 2% in two, 8% in three and
#   14% in four. Where A or ρ varies on an unbounded domain or on sampled points, d + 1 calls go to each point.
# - **A closer look.** Above three dimensions, about $17/d$ million more calls cover the distances from 4 to 64 widths.
#   There it is enough that a well bends the potential's slope.
# - **What it finds.** One point at which the potential is lower than nearer in is enough, even in a faint tail. It follows
#   the 32 lowest such basins in a round, for up to eight rounds. It also starts in each piece of a `Region` that 256 ascents
#   reach, and from the lowest point that training meets. A `Langevin` well counts however high it lies.
# - **What it misses.** A small, distant well without tails, from about six dimensions on; and on `Space`, a first well that is
#   narrow beside its distance from the origin, which is then reported as binding nothing.
#
# On sampled points, up to 24 wells get a network each, and more share one. If a low well ends up without a mode, the
# result is flagged.
#
# ## Where users of other solvers were let down
#
# These come from `ritzlib.compendium.pitfalls`, and run with default settings. Each is also a test.
# [Notebook 9](09_drums.ipynb#Problems-that-trip-eigen-solvers) has harder ones, and shows where eight digits end.


# %%
def attempt(seed: int, name: str) -> list:
    problem, spectrum = pitfalls.KNOWN[name]
    run = rl.solve(problem, len(spectrum), seed=seed)
    error, bar = (sizes.max() / run.record["scale"] for sizes in (abs(run.eigenvalues - spectrum), run.errors))
    return [name, problem.domain.dim, len(spectrum), error, bar, run.converged, f"{run.record['seconds']:.1f} s"]


names = study.size(list(pitfalls.KNOWN), ["zero function"])
known = study.runs({f"own_pitfall_{i}": Measure(attempt, {"name": name}) for i, name in enumerate(names)}).values()
plots.Table(["kind", "d", "k", "error / scale", "bar / scale", "converged", "time"], known, ".0e")

# %% [markdown]
# ## Conclusion
#
# State the problem in your own units, call `rl.solve`, and read `errors` and `converged` before the eigenvalues.

# %% tags=["nbval-check-output"]
study.check("the table is right to 1e-8", all(error < 1e-8 and converged for *_, error, _, converged, _ in known))
study.finish()

# %% [markdown]
# ## Try this
#
# - Widen the well with `half = 10e-9`, and ask for `k = 5`. The plot shows five states, and the closed form follows.
# - Tilt the well by adding `2e-13 * np.clip(x[:, 0], -half, half)` to its potential. The states lean to the left. The
#   closed form is no longer this well's, and its check says so.
# - Set `bonds = 4`. The ring trains anew, and has one pair in place of two.
