# %% [markdown]
# # 11. Benchmarks
#
# **When should I use this, and when something else?**
#
# We plot error against time for `Subspace` and for the strongest peers that we could install, each on its home ground.
# `make benchmark` measures
# all of it in one run: one job at a time, each in a new process on one core. The other commands redraw this notebook
# from those stored timings. The peers' set-up is in `ritzlib.testbed.peers`.

# %% tags=["parameters"]
profile = "standard"  # or "smoke" or "paper"
seed = 0
train = False  # True retrains every run; False trains only those that are not stored
output = ""  # a folder for new runs and figures
device = "cpu"
scheduler = ""  # a Dask scheduler's address

# %% tags=["setup"]
import importlib.util
import itertools
import threading
import time
from collections.abc import Callable
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import psutil

import ritzlib as rl
from ritzlib.compendium import cases, exact, inseparable, paper, plots
from ritzlib.compendium.runs import Measure
from ritzlib.compendium.study import Study
from ritzlib.testbed import peers

study = Study("11_benchmarks", globals())
absent = [name for name in ("block2", "netket", "ngsolve", "pyslise") if not importlib.util.find_spec(name)]
if train and not study.smoke and absent:
    raise ModuleNotFoundError(f"the timings need {', '.join(absent)}; `make benchmark` installs them and runs it all")

# %% [markdown]
# Every section below takes its timings with these functions.


# %% tags=["setup"]
def ours(name: str, function: Callable, repeat: int = 0, /, **arguments: object) -> list[list[float]]:
    """The (time, error) pairs that a function measures. `repeat` is added to the notebook's seed."""
    jobs = {f"benchmark_{name}": Measure(function, arguments, seed=repeat)}
    return study.runs(jobs, timed=True)[f"benchmark_{name}"]


def theirs(name: str, function: Callable, repeat: int = 0, /, **arguments: object) -> list[list[float]]:
    """The same for a peer, whose seed is `repeat` alone. The smoke profile reads the stored run, and needs no peer."""
    jobs = {f"benchmark_{name}": Measure(function, arguments, seed=repeat - seed)}
    return study.runs(jobs, borrowed=study.smoke, timed=True)[f"benchmark_{name}"]


def best_of_three(solver: Callable[[], np.ndarray], case: cases.Case) -> list[float]:
    times = []
    for _ in range(3):
        began = time.perf_counter()
        values = solver()
        times.append(time.perf_counter() - began)
    return [min(times), case.worst(values)]


def with_tol(case: cases.Case, tol: float) -> np.ndarray:
    return rl.solve(case.problem, case.k, rl.Subspace(tol=tol)).eigenvalues


# %% [markdown]
# These turn the timings into tables and curves.


# %% tags=["setup"]
def race(target: float, contests: dict[str, dict[str, list]]) -> plots.Table:
    """For each problem and peer, the times to reach the target."""
    rows = []
    for problem, curves in contests.items():
        us, *others = ((label, time_to(target, points)) for label, points in curves.items())
        rows += [[problem, label, us[1], seconds, us[1] / seconds] for label, seconds in others]
    rows = [[cell if cell == cell != np.inf and cell else None for cell in row] for row in rows]  # one never got there
    return plots.Table(["problem", "peer", f"Subspace to {target:.0e} (s)", "peer (s)", "ratio"], rows, ".3g")


def time_to(target: float, points: list[list[float]]) -> float:
    """The shortest time among (time, error) pairs that reach the target."""
    return min((seconds for seconds, error in points if error <= target), default=np.inf)


def peer_time(target: float, points: list[list[float]]) -> float:
    """As `time_to`, but a peer that never got there counts with its longest run."""
    return min(time_to(target, points), max(seconds for seconds, _ in points))


def ratio(target: float, curves: dict[str, list], peer: str) -> float:
    """Our time to the target over the peer's."""
    return time_to(target, curves["Subspace"]) / peer_time(target, curves[peer])


# %% tags=["setup"]
def draw(ax: plt.Axes, title: str, curves: dict[str, list[list[float]]]) -> None:
    """Each method's runs, without those that another of its runs beats in both time and error."""
    for (label, points), marker in zip(curves.items(), plots.MARKERS):
        front = [point for point in sorted(points) if point[0] <= time_to(point[1], points)]
        ax.loglog(*zip(*front), marker=marker, label=label)
    ax.set(title=title, xlabel="time on one core (s)", ylabel="worst relative error")
    ax.tick_params(which="minor", labelbottom=False, labelleft=False)


# %% [markdown]
# ## Intervals: shooting
#
# pyslise shoots across pieces on which it expands the potential, and is made for this one problem. Both it and
# `Subspace` get only a tolerance; our time includes the error estimate. The potentials are Mathieu's, and Coffey's and
# Evans's with $\beta = 20$, which has a close triple of levels. Each time here and on the polygons is the best of three.
# The curves leave out a run that another of the same method beats in both time and error.


# %%
def mathieu(t: np.ndarray) -> np.ndarray:
    return 2 * np.cos(2 * t)


def coffey_evans(t: np.ndarray) -> np.ndarray:
    return 400 * np.sin(2 * t) ** 2 + 40 * np.cos(2 * t)


def on_interval(seed: int, name: str, solver: str, ladder: list[float]) -> list[list[float]]:
    w = {"Mathieu": mathieu, "Coffey–Evans": coffey_evans}[name]
    case = cases.Case(
        rl.Problem(rl.Box([0], [np.pi]), lambda x: w(np.asarray(x)[:, 0])), exact.interval(w, 0, np.pi)[0][:10]
    )
    solve = partial(with_tol, case) if solver == "Subspace" else partial(peers.shooting, w, 0, np.pi, case.k)
    return [best_of_three(partial(solve, tol), case) for tol in ladder]


tols = [1e-8, 1e-3, 1e-6, 1e-10]
lines = {
    name: {
        "Subspace": ours(f"line_{i}", on_interval, name=name, solver="Subspace", ladder=study.size(tols, [1e-3])),
        "pyslise": theirs(f"line_{i}_pyslise", on_interval, name=name, solver="pyslise", ladder=tols),
    }
    for i, name in enumerate(["Mathieu", "Coffey–Evans"])
}
race(1e-8, lines)

# %% [markdown]
# ## Polygons: finite elements
#
# NGSolve has elements of high order, in layers that shrink toward each singular corner. scikit-fem has quartic elements
# on graded meshes. Both go through a symmetric factorisation and SciPy's `eigsh` with shift 0. We try each on a grid of
# meshes and keep its best ones, which a user without the answer could not do.


# %%
def on_polygon(seed: int, shape: str, solver: str, ladder: list) -> list[list[float]]:
    case = cases.POLYGONS[shape]
    solvers = {
        "Subspace": partial(with_tol, case),
        "NGSolve": partial(peers.hp_elements, case.problem.domain, case.k),
        "scikit-fem": partial(peers.finite_elements, case.problem.domain, case.k),
    }
    return [best_of_three(partial(solvers[solver], *rung), case) for rung in ladder]


meshes = {
    "NGSolve": [(3, 2, 1), (4, 4, 1), *itertools.product((6, 7, 8, 9, 10), (5, 7, 9), (0.6, 1, 2))],
    "scikit-fem": [(1, 4, 1), (2, 6, 1), (2, 10, 1), *itertools.product((3, 4), (10, 12, 14), (0.5, 1, 1.5))],
}
flat = {}
for i, shape in enumerate(["L-shape", "first drum"]):
    rungs = [[tol] for tol in study.size(tols, [1e-3])]
    flat[shape] = {"Subspace": ours(f"polygon_{i}", on_polygon, shape=shape, solver="Subspace", ladder=rungs)}
    for peer, ladder in meshes.items():
        flat[shape][peer] = theirs(f"polygon_{i}_{peer}", on_polygon, shape=shape, solver=peer, ladder=ladder)
race(1e-8, flat)

# %%
fig, axes = plt.subplots(1, 2, figsize=(10, 3.8), sharex=True, sharey=True)
for ax, shape in zip(axes, flat):
    draw(ax, f"{shape}, k = 10", flat[shape])
axes[0].legend()
study.figure(fig, "benchmark_polygons", "Error against time on two polygons, for Subspace and for finite elements.")

# %% [markdown]
# ## Ten dimensions: DMRG
#
# DMRG, the density matrix renormalisation group, writes the modes as chains of small tensors. Their size, the *bond
# dimension*, must grow with the coupling between the coordinates. It needs the potential as a sum of products. We give block2 the
# polynomial's terms, an oscillator basis of the best frequency, and a state-averaged sweep. `Subspace` gets only the
# function. The *chain*, $w = \|x\|^2 + 0.4 \sum x_i x_{i+1}$, couples neighbours and suits DMRG. The *rotated anharmonic*
# problem of [notebook 8](08_subspace.ipynb) couples everything, in 715 quartic terms.
#
# **Both are separable problems in rotated coordinates:** along the right axes, each mode is a product of functions of
# one variable. That is how we know their eigenvalues. `Subspace` searches for such axes and turns to them. DMRG works on
# the given axes, and would gain as much from the turn. So we also run `Subspace` on the given axes. All runs have one
# seed, and we have not timed DMRG on a problem that no rotation separates.


# %%
def by_subspace(seed: int, name: str, arguments: list, ladder: list[dict]) -> list[list[float]]:
    case = (getattr(cases, name, None) or getattr(inseparable, name))(*arguments)
    results = [rl.solve(case.problem, case.k, rl.Subspace(**settings), seed) for settings in ladder]
    return [[result.record["seconds"], case.worst(result.eigenvalues)] for result in results]


def by_dmrg(seed: int, name: str, ladder: list) -> list[list[float]]:
    case, terms, points = getattr(cases, name)(10, 11), getattr(peers, f"{name}_terms")(10), []
    peers.dmrg(peers.chain_terms(4), 2, 3, 4, 1, seed)  # the first call loads the libraries
    for size, bond, sweeps in ladder:
        began = time.perf_counter()
        values = peers.dmrg(terms, case.k, size, bond, sweeps, seed)
        points.append([time.perf_counter() - began, case.worst(values)])
    return points


def budgets(*steps: int, **settings: object) -> list[dict]:
    ladder = [dict(steps=count, evaluation_points=min(2**19, 256 * count), **settings) for count in steps]
    return study.size(ladder, [dict(steps=2, width=8, evaluation_points=4096, **settings)])


# %% [markdown]
# `Subspace` is timed at several numbers of steps, and DMRG at several triples of basis size, bond dimension and sweeps.

# %%
sweeps = {
    "chain": [(4, 8, 2), (5, 12, 2), (6, 16, 2), (6, 16, 3), (6, 24, 4)],
    "anharmonic": [(4, 12, 2), (6, 16, 3), (6, 32, 3), (6, 64, 3)],
}
coupled = {}
for name in sweeps:
    coupled[name] = {
        "Subspace": ours(f"{name}_0", by_subspace, name=name, arguments=[10, 11], ladder=budgets(100, 400, 1000, 4000)),
        "Subspace, given axes": ours(
            f"{name}_1", by_subspace, name=name, arguments=[10, 11], ladder=budgets(400, 4000, normal_modes=False)
        ),
        "DMRG (block2)": theirs(f"{name}_dmrg", by_dmrg, name=name, ladder=sweeps[name]),
    }

# %%
fig, axes = plt.subplots(1, 2, figsize=(10, 4), sharex=True, sharey=True)
for ax, name, title in zip(axes, coupled, ("chain", "rotated anharmonic")):
    draw(ax, f"{title}, d = 10, k = 11", coupled[name])
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
study.figure(fig, "benchmark_dmrg", "Error against time on two 10-D problems, for Subspace and for DMRG.")

# %%
plots.Table(
    ["problem", "method", "time to 1e-5 (s)", "least error", "longest run (s)"],
    [
        [
            name,
            label,
            f"{time_to(1e-5, points):.3g}".replace("inf", "not reached"),
            min(e for _, e in points),
            max(points)[0],
        ]
        for name in coupled
        for label, points in coupled[name].items()
    ],
    ".3g",
)

# %% [markdown]
# ## Problems that do not separate
#
# NetKet finds a ground state by variational Monte Carlo: it lowers a network's energy on points drawn by Markov chains,
# with the natural gradient (stochastic reconfiguration). It gets 512 chains, a SiLU network of widths 24 and 16, and a
# fixed factor that we chose for it: a Gaussian on the $\varphi^4$ ring, and the exact cusps in helium
# ([notebook 13](13_atoms_and_lattices.ipynb)). Both methods run with four numbers of steps and three seeds, and their
# times include a last estimate on new points. Both errors have sampling noise, so a run can be lucky, and a longer one
# can end farther off.
#
# NetKet's times include compiling its code, which matters in a short run and not in a long one. Its compiler, JAX,
# reports when it is at work, so we time that apart. `Subspace` compiles nothing, and its own set-up always counts.
#
# For ten levels of the ring, the peer is our own basis of products of one-site states, pruned by perturbation theory.
# It must be given the potential's terms. A larger such basis is also the reference, which is good to 2e-6.
# This comparison has one seed.


# %%
def by_netket(seed: int, name: str, steps: int) -> list[list[float]]:
    """One triple: the time, the error, and the part of the time that is compiling."""
    import jax
    import netket  # noqa: F401, so that loading it is not timed

    spans = []
    jax.monitoring.register_event_time_span_listener(lambda event, start, end, **_: spans.append((start, end)))
    case, began = inseparable.phi4_ring(8, 1) if name == "ring" else inseparable.helium(1), time.perf_counter()
    energy, _ = peers.variational_monte_carlo(name, steps, min(2**19, 256 * steps), seed)
    return [[time.perf_counter() - began, case.worst(np.array([energy])), length_of_union(spans)]]


def length_of_union(spans: list[tuple[float, float]]) -> float:
    """One function is often compiled within another, and that time must count once."""
    length = reached = 0.0
    for start, end in sorted(spans):
        length += max(0, end - max(start, reached))
        reached = max(reached, end)
    return length


def by_pruned_basis(seed: int, ladder: list[int]) -> list[list[float]]:
    case, levels = inseparable.phi4_ring(), inseparable.phi4_levels.__wrapped__  # without its cache
    return [best_of_three(lambda size=size: levels(8, 10, size)[0], case) for size in ladder]


# %% [markdown]
# Each method's timings on a ground state form an array, indexed by the seed and then by the number of steps. An error of
# `nan` is a run that broke down; it counts as reaching no target.

# %%
ground, repeats, steps = {}, range(study.size(3, 1)), [200, 600, 2000, 6000]
for name, (kind, arguments) in {"ring": ("phi4_ring", [8, 1]), "helium": ("helium", [1])}.items():
    settings = dict(name=kind, arguments=arguments, ladder=budgets(100, 300, 1000, 3000))
    ground[name] = {
        "Subspace": np.array([ours(f"{name}_{s}", by_subspace, s, **settings) for s in repeats]),
        "NetKet": np.array(
            [[theirs(f"{name}_netket_{n}_{s}", by_netket, s, name=name, steps=n)[0] for n in steps] for s in repeats]
        ),
    }
ten = {
    "Subspace": ours("ring_ten", by_subspace, name="phi4_ring", arguments=[8, 10], ladder=budgets(300, 1000, 4000)),
    "pruned basis": theirs("ring_pruned", by_pruned_basis, ladder=[300, 1000, 3000, 4500, 6000]),
}
plots.Table(
    ["problem", "method", "seed", "each run's time (s)", "its error", "compiling (s)"],
    [
        [name, label, s, [f"{t:.1f}" for t in runs[:, 0]], [f"{e:.1e}" for e in runs[:, 1]]]
        + [[f"{t:.0f}" for t in runs[:, 2]] if label == "NetKet" else None]
        for name, methods in ground.items()
        for label, by_seed in methods.items()
        for s, runs in enumerate(by_seed)
    ],
)

# %% [markdown]
# With so few runs, the ratio of two times depends on the error that we ask for. So we give its range over all targets
# from 1e-4 to 2e-5. For each target, a method's time is the median over its seeds. The last column gives the wider range
# of any one seed of ours against any one of the peer's. Below 1, `Subspace` is sooner. We call two methods *level* if the
# medians' range contains 1. A ratio of `inf` means that no run of ours with that seed reached the target.


# %%
def ratio_range(us: np.ndarray, peer: np.ndarray, tight: float = 2e-5, loose: float = 1e-4) -> np.ndarray:
    """The least and the greatest ratio of median times, from arrays (seeds, runs, 2)."""
    errors = np.r_[us[..., 1].ravel(), peer[..., 1].ravel()]
    ratios = []
    for target in [tight, *errors[(tight < errors) & (errors <= loose)]]:  # only there does a ratio change
        our_times = [time_to(target, runs) for runs in us]
        their_times = [peer_time(target, runs) for runs in peer]
        ratios.append(np.median(our_times) / np.median(their_times))
    return np.array([min(ratios), max(ratios)])


contests = {}
for name, methods in ground.items():
    seconds, error, compiling = np.moveaxis(methods["NetKet"], -1, 0)
    contests[name, "NetKet"] = methods["Subspace"], np.dstack([seconds, error])
    contests[name, "NetKet, without compiling"] = methods["Subspace"], np.dstack([seconds - compiling, error])
contests["ring, k = 10", "pruned basis"] = tuple(np.array([points]) for points in ten.values())

ranges, rows = {key: ratio_range(*pair) for key, pair in contests.items()}, []
for key, (us, peer) in contests.items():
    singles = np.array([ratio_range(one[None], other[None]) for one in us for other in peer])
    rows.append([*key, "{:.2f} to {:.2f}".format(*ranges[key]), f"{singles.min():.2f} to {singles.max():.2f}"])
plots.Table(["problem", "peer", "ratio of the medians", "for single seeds"], rows)

# %%
medians = [
    {label: np.median(np.nan_to_num(runs[..., :2], nan=np.inf), 0).tolist() for label, runs in methods.items()}
    for methods in ground.values()
]
fig, axes = plt.subplots(1, 3, figsize=(11, 3.8), sharex=True, sharey=True)
for ax, title, curves in zip(axes, ["ring, k = 1", "helium, k = 1", "ring, k = 10"], [*medians, ten]):
    draw(ax, title, curves)
    ax.legend()
    ax.label_outer()
caption = "Error against time on the ring and on helium, beside two peers. For k = 1, these are medians of three seeds."
study.figure(fig, "benchmark_inseparable", caption)

# %% [markdown]
# ## The paper's problems: `Penalized`
#
# Both methods find three eigenvalues. `Penalized` has the penalties of notebooks 4 and 5, our CPU recipe, and its bias
# correction; its longer run has the default settings, and its shorter one, of 500 steps, is far too short. Unlike the
# runs in those notebooks, both may train a poor mode again (`restarts`).


# %%
def by_penalized(seed: int, name: str, ladder: list[dict]) -> list[list[float]]:
    case = paper.HIGH_DIMENSIONAL[name]
    results = [
        rl.solve(case.problem, 3, rl.Penalized(case.penalty, case.eps2, **settings), seed) for settings in ladder
    ]
    return [[r.record["seconds"], abs(r.corrected_eigenvalues / case.spectrum() - 1).max()] for r in results]


same_case = {
    "cube_square": ("cube", [10, 3]),
    "cube_exponential": ("cube", [10, 3, "exp(2−t²)"]),
    "ball_10": ("ball", [10, 3]),
    "ball_20": ("ball", [20, 3]),
}
papers = {}
for name, (kind, arguments) in itertools.islice(same_case.items(), study.size(None, 1)):
    ladder = study.size([dict(steps=500, evaluation_points=2**16), {}], [paper.SMOKE])
    papers[name] = {
        "Subspace": ours(
            f"{name}_subspace", by_subspace, name=kind, arguments=arguments, ladder=budgets(100, 500, 3000)
        ),
        "Penalized": ours(f"{name}_penalized", by_penalized, name=name, ladder=ladder),
    }

# %%
fig, axes = plt.subplots(2, 2, figsize=(9, 6), sharex=True, sharey=True)
for ax, (name, curves) in zip(axes.flat, papers.items()):
    draw(ax, name.replace("_", ", "), curves)
    ax.label_outer()
axes[0, 0].legend()
study.figure(fig, "benchmark_penalized", "Error against time on the paper's problems, for Subspace and for Penalized.")

# %% [markdown]
# ## Growing tenfold
#
# We start from a cube with $d = 5$, $k = 3$, 300 steps of 512 points and $2^{16}$ evaluation points, and multiply one
# size at a time by ten. Memory is the process's peak above its size before the solve. `Subspace` stops
# evaluating as soon as its noise is small, so the row on evaluation points is for `Penalized`, which uses them all. It also
# tries its estimate early when the error looks small. Such tries take time, so an easier problem need not be quicker.


# %%
def cost(seed: int, dim: int, k: int, method: str, settings: dict) -> dict[str, float]:
    problem, process, done = cases.cube(dim, k).problem, psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    record = rl.solve(problem, k, getattr(rl, method)(**settings), seed).record
    done.set()
    return {"seconds": record["seconds"], "MB": (max(sizes) - sizes[0]) / 1e6, "evaluated": record["evaluation_points"]}


def sized(dim: int = 5, k: int = 3, method: str = "Subspace", **changes: object) -> Measure:
    settings = (
        dict(steps=300, points=512, evaluation_points=2**16)
        | changes
        | study.size({}, dict(steps=2, evaluation_points=4096))
    )
    return Measure(cost, dict(dim=dim, k=k, method=method, settings=settings))


# %% [markdown]
# Each row compares a pair of runs, before and after one size grows.

# %%
growth = {
    "d": (sized(), sized(dim=50)),
    "k": (sized(), sized(k=30)),
    "points in a step": (sized(), sized(points=5120)),
    "evaluation points, Penalized": tuple(sized(method="Penalized", evaluation_points=n * 2**19) for n in (1, 10)),
}
grown = {
    label: list(study.runs({f"benchmark_growth_{i}_{j}": job for j, job in enumerate(pair)}, timed=True).values())
    for i, (label, pair) in enumerate(itertools.islice(growth.items(), study.size(0, 3), None))
}
plots.Table(
    ["ten times the", "time (s)", "factor", "memory (MB)", "points evaluated"],
    [
        [
            label,
            f"{a['seconds']:.1f} → {b['seconds']:.1f}",
            b["seconds"] / a["seconds"],
            f"{a['MB']:.0f} → {b['MB']:.0f}",
            f"{a['evaluated']:,} → {b['evaluated']:,}",
        ]
        for label, (a, b) in grown.items()
    ],
    ".1f",
)

# %% [markdown]
# ## Conclusion: when to use what
#
# | Your problem | Use | Why |
# |:--|:--|:--|
# | An interval with a smooth potential | pyslise | Far faster. `Subspace` takes rougher coefficients, and gives error bars |
# | A polygon | NGSolve or `Subspace` | NGSolve is faster for few digits, and about level at eight if its mesh is well chosen. `Subspace` needs no mesh |
# | Curved or intricate shapes, many corners or holes, jumps along curves or surfaces, hundreds of modes | finite elements | Not timed here. Their cells follow the shape; ours lie along the axes, and our sines are smooth |
# | A few sites with known terms, as on the ring | a pruned product basis | Far faster |
# | Many dimensions, and a potential that is a short sum of products with local coupling | DMRG | It goes on to more digits. Our turn of the axes solves this chain only because it is harmonic |
# | One ground state of an atom or a lattice | NetKet or `Subspace` | `Subspace` is sooner on the ring, and NetKet on helium. Without its compiling, NetKet is level on the ring and well ahead on helium. It is also built for fermions and for many particles, which we did not time |
# | Several levels in 4 to 50 dimensions, of a potential that couples everything or is only a function to call | `Subspace` | Grids do not fit, and DMRG's bond dimension grows. We timed that on one rotated separable problem, whose rotation DMRG was not given |
# | Studying the paper | `Penalized` | Otherwise it is slower and less accurate |


# %% tags=["nbval-check-output"]
slower = [ratio(1e-8, curves, "pyslise") for curves in lines.values()]
study.claim(
    "Against shooting on an interval, to 1e-8",
    "no comparison",
    f"{min(slower):.0f} to {max(slower):.0f} times the time of pyslise",
    "loses by far",
    10 < min(slower) <= max(slower) < np.inf,
    section="Intervals: shooting",
)
study.check("Subspace(tol=1e-8) reaches 1e-8 on both polygons", all(c["Subspace"][0][1] <= 1e-8 for c in flat.values()))
level = [ratio(1e-8, curves, "NGSolve") for curves in flat.values()]
study.claim(
    "Against finite elements, to 1e-8",
    "no comparison",
    f"{level[0]:.1f} times NGSolve's time on the L-shape, {level[1]:.1f} on a drum",
    "within twice the time of NGSolve's best mesh, and ahead of scikit-fem",
    max(level) <= 2 and all(ratio(1e-8, curves, "scikit-fem") < 1 for curves in flat.values()),
    section="Polygons: finite elements",
)

# %% tags=["nbval-check-output"]
chain, rotated = ({label: time_to(1e-5, points) for label, points in coupled[name].items()} for name in coupled)
longest, least = (
    max(coupled["anharmonic"]["DMRG (block2)"]),
    {m: min(e for _, e in p) for m, p in coupled["chain"].items()},
)
study.claim(
    "Against DMRG, to 1e-5",
    "no comparison",
    f"chain: {chain['Subspace']:.1f} s with our turn of the axes and {chain['Subspace, given axes']:.0f} s without, against {chain['DMRG (block2)']:.1f} s; a rotated separable problem: {rotated['Subspace']:.0f} s and {rotated['Subspace, given axes']:.0f} s, where DMRG is at {longest[1]:.0e} after {longest[0]:.0f} s (1 seed)",
    "DMRG ends closer on the chain; we are sooner on a rotated separable problem, if DMRG is not given the rotation",
    least["DMRG (block2)"] < least["Subspace"]
    and max(rotated["Subspace"], rotated["Subspace, given axes"]) < min(rotated["DMRG (block2)"], longest[0]),
    section="Ten dimensions: DMRG",
)

# %% tags=["nbval-check-output"]
ring, helium = (ranges[name, "NetKet"] for name in ground)
compiled_ring, compiled_helium = (ranges[name, "NetKet, without compiling"] for name in ground)
pruned = ranges["ring, k = 10", "pruned basis"]
study.claim(
    "Against variational Monte Carlo on ground states, to targets from 1e-4 to 2e-5",
    "no comparison",
    "{:.2f} to {:.2f} times NetKet's time on the ring, and {:.2f} to {:.2f} on helium; ".format(*ring, *helium)
    + "without its compiling, {:.2f} to {:.2f} and {:.2f} to {:.2f} ".format(*compiled_ring, *compiled_helium)
    + "(medians of 3 seeds)",
    "sooner on the ring and later on helium; without NetKet's compiling, level on the ring",
    ring[1] < 1 < helium[0] and compiled_ring[0] < 1 < compiled_ring[1] and compiled_helium[0] > 1,
    section="Problems that do not separate",
)
study.claim(
    "Against a pruned basis that is given the terms",
    "no comparison",
    f"{pruned[0]:.0f} to {pruned[1]:.0f} times its time on ten levels of the ring, to targets from 1e-4 to 2e-5",
    "loses by far",
    10 < pruned[0] <= pruned[1] < np.inf,
    section="Problems that do not separate",
)

# %% tags=["nbval-check-output"]
study.check(
    "Subspace reaches Penalized's best error in under a tenth of its time",
    all(time_to(max(c["Penalized"])[1], c["Subspace"]) < max(c["Penalized"])[0] / 10 for c in papers.values()),
)
study.check(
    "ten times the evaluation points add less memory than their five coordinates would fill",
    all(
        b["evaluated"] >= 10 * a["evaluated"] and b["MB"] - a["MB"] < 40e-6 * (b["evaluated"] - a["evaluated"])
        for label, (a, b) in grown.items()
        if "evaluation" in label
    ),
)
study.finish()
