# %% [markdown]
# # 2. Training the networks
#
# **How does the penalised loss become a program?** We write the paper's method by hand for $-\Delta u = \lambda u$ on
# the unit square, check it against the library, and see what a repeated eigenvalue does.
#
# [Notebook 1](01_penalized_form.ipynb) shows that the $k$-th eigenfunction minimises
#
# $$L_k(v) = \frac12\int_\Omega |\nabla v|^2 + \frac12\int_\Omega w v^2 + \frac{\varepsilon_1}{2}\int_{\partial\Omega} v^2
# + \frac{\varepsilon_2}{4}\big(\|v\|^2 - 1\big)^2
# + \frac{\varepsilon_2}{2}\sum_{i<k}\Big\langle v, \frac{\xi_i}{\|\xi_i\|}\Big\rangle^2 ,$$
#
# where the $\xi_i$ are the earlier minimisers. The Deep Ritz method makes $v$ a network, replaces each integral by a
# mean over random points times the measure of its region, and descends the gradient.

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
from ritzlib import penalized
from ritzlib.compendium import exact, paper, plots
from ritzlib.compendium.runs import Measure, Solve
from ritzlib.compendium.study import Study
from ritzlib.numerics.forms import Forms
from ritzlib.numerics.sampling import Sampler
from ritzlib.penalized.network import ResidualNet, trace

study = Study("02_training", globals())

# %%
square = rl.Box([0, 0], [1, 1])
eps1, eps2 = 50.0, 200.0

# %% [markdown]
# ## The network
#
# A linear layer, then residual blocks $v \leftarrow v + \sigma(vA + b)$ with $\sigma(z) = \max(z, 0)^2$, then a linear
# output. The paper does not spell out its block; we read its depth 4 as four of these. Unlike ReLU, $\sigma$ has a
# continuous derivative, so $\nabla v$ depends continuously on the weights. Each matrix below holds its bias as a last row.


# %%
def network(weights: list[torch.Tensor], x: torch.Tensor) -> torch.Tensor:
    first, blocks, last = weights
    v = (2 * x - 1) @ first[:-1] + first[-1]
    for block in blocks:
        v = v + torch.relu(v @ block[:-1] + block[-1]) ** 2
    return (v @ last[:-1] + last[-1])[:, 0]


# %% [markdown]
# ## The points
#
# A boundary point is an interior point with one coordinate moved to 0 or 1.


# %%
def points(n: int, generator: torch.Generator) -> tuple[torch.Tensor, torch.Tensor]:
    inside, wall = torch.rand(2, n, 2, generator=generator)
    axis, end = torch.randint(2, (2, n), generator=generator)
    wall[range(n), axis] = end.float()
    return inside, wall


# %% [markdown]
# ## The loss
#
# Here $|\Omega| = 1$, $|\partial\Omega| = 4$ and $w = 0$. Leaving out that 4 would divide the penalty by four, and the
# published figures look as if that had happened ([notebook 3](03_square.ipynb)).


# %%
def loss(weights: list, earlier: list, inside: torch.Tensor, wall: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The loss, and the eigenvalue's estimate a(v,v)/‖v‖²."""
    v = network(weights, inside.requires_grad_())
    (gradient,) = torch.autograd.grad(v.sum(), inside, create_graph=True)
    energy = gradient.square().sum(1).mean() + eps1 * 4 * network(weights, wall).square().mean()
    norm = v.square().mean()
    others = [network(xi, inside).detach() for xi in earlier]
    overlap = sum((v * xi).mean() ** 2 / xi.square().mean() for xi in others)
    return energy / 2 + eps2 / 4 * ((norm - 1) ** 2 + 2 * overlap), energy / norm


# %% [markdown]
# The library's loss is the same function. On the same weights and points, both give the same value and gradient:

# %% tags=["nbval-check-output"]
generator = torch.Generator().manual_seed(seed)
net, other = ResidualNet(2, 16, 4, generator), ResidualNet(2, 16, 4, generator)
sampler = Sampler(square, generator)
forms = Forms.on(rl.Problem(square), *sampler.uniform(500), sampler.walls(200), eps1)
xi = network(list(other.parameters()), forms.x.float()).detach().double()

by_hand = loss(list(net.parameters()), [list(other.parameters())], forms.x.float(), forms.wall_x.float())[0]
library = penalized.loss(forms, *trace(net, square, forms.x, forms.wall_x), [xi / xi.square().mean().sqrt()], eps2)[0]
slopes = [torch.autograd.grad(value, net.blocks)[0] for value in (by_hand, library)]
agree = abs(by_hand / library - 1) < 1e-5 and (slopes[0] - slopes[1]).norm() < 1e-4 * slopes[0].norm()
study.check("the two losses and their gradients agree", agree, at_any_size=True)

# %% [markdown]
# ## The training loop
#
# One new network for each eigenvalue, with the earlier ones frozen; fresh points at each step; Adam at 0.001. That is
# the paper's recipe, at a much smaller size. The eigenvalue is measured at the end, on new points.


# %%
def train_by_hand(seed: int, steps: int) -> dict[str, list]:
    generator, trained, curves, eigenvalues = torch.Generator().manual_seed(seed), [], [], []
    for _ in range(3):
        weights = list(ResidualNet(2, 32, 4, generator).parameters())  # only for its random starting weights
        optimizer, curve = torch.optim.Adam(weights, lr=1e-3), []
        for _ in range(steps):
            value, estimate = loss(weights, trained, *points(512, generator))
            optimizer.zero_grad()
            value.backward()
            optimizer.step()
            curve.append(estimate.item())
        trained.append(weights)
        curves.append(np.reshape(curve, (20, -1)).mean(1).tolist())
        eigenvalues.append(loss(weights, [], *points(100_000, generator))[1].item())
    return {"curves": curves, "eigenvalues": eigenvalues}


# %% [markdown]
# `rl.Penalized.paper` is the same recipe in the library. Plain `rl.Penalized` keeps the loss and the network, and
# departs from the recipe in six ways. [Notebook 4](04_cube.ipynb) weighs the first five one by one.
#
# | Departure | Why |
# |:--|:--|
# | A schedule: $\varepsilon_1$ starts lower, $\varepsilon_2$ higher, and the learning rate falls to zero | A young network whose energy passes $\varepsilon_2$ shrinks to zero; a fixed rate leaves noise |
# | A start with the $x_i^2$ in the first block | Bumps are built from squares |
# | Points drawn where $u^2$ and the gradient are large, and weighted | In high dimension uniform points miss the mode |
# | Sobol' points | They fill the domain more evenly |
# | The optimiser SOAP, with clipped gradients | It takes curvature into account, at little cost |
# | Restarts: if Rayleigh–Ritz with smooth waves finds a lower function beside a trained network, the network trains again from it | On a long box a network can settle on a higher mode than its own. The paper's figures are drawn without restarts |

# %%
steps, seeds = study.size(2500, 20), [0, 1]  # the steps are a multiple of 20, for the curves
problem, tiny = rl.Problem(square), study.size({}, paper.SMOKE)
sizes = {"width": 32, "steps": steps, "points": 512, "boundary_points": 512}
jobs = {"training_paper": Solve(problem, 3, rl.Penalized.paper(eps1, eps2, **sizes | tiny))}
jobs |= {f"training_default_{s}": Solve(problem, 3, rl.Penalized(eps1, eps2, **tiny), seed=s) for s in seeds}
runs = study.runs({"training_by_hand": Measure(train_by_hand, {"steps": steps})} | jobs)
hand, recipe, *defaults = runs.values()
robin = exact.box(square, 3, alpha=eps1)
rows = [["exact Robin", robin], ["by hand", hand["eigenvalues"]], ["Penalized.paper", recipe.eigenvalues]]
plots.Table(["", "λ₁, λ₂, λ₃"], [*rows, ["Penalized", defaults[0].eigenvalues]], ".3f")

# %%
fig, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True)
for j, ax in enumerate(axes):
    ax.plot(np.linspace(steps / 20, steps, 20), hand["curves"][j], label="by hand")
    for label, run in (("Penalized.paper", recipe), ("Penalized", defaults[0])):
        ax.plot(run.history["step"][:, j], run.history["eigenvalues"][:, j], label=label)
    plots.levels(ax, robin, "exact Robin", ":")
    ax.set(xlabel="step", title=f"network {j + 1}", ylim=(0, 2 * robin[-1]))
axes[0].set_ylabel("estimate on the training batches")
fig.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
study.figure(
    fig, "training_curves", "Each network's estimate of its eigenvalue during training, for the three programs."
)

# %% [markdown]
# Here is what went in, and what came out.

# %%
t = np.linspace(0, 1, 61)
x = np.stack(np.meshgrid(t, t), -1).reshape(-1, 2)
fig, (batch, *axes) = plt.subplots(1, 4, figsize=(11, 3), sharey=True)
for where, label in zip(points(120, generator), ("inside", "on the wall")):
    batch.plot(*where.T, ".", clip_on=False, label=label)
batch.set(title="one step's random points", xlim=(0, 1), xlabel="$x_1$", ylabel="$x_2$", aspect="equal")
for j, (ax, u) in enumerate(zip(axes, defaults[0].eigenfunctions(x).T)):
    image = ax.imshow(u.reshape(61, 61), origin="lower", extent=(0, 1, 0, 1), vmin=-2.2, vmax=2.2)
    ax.set(title=f"network {j + 1}: λ = {defaults[0].eigenvalues[j]:.2f}", xlabel="$x_1$")
fig.colorbar(image, ax=axes, shrink=0.8, label="$u$")
caption = (
    "Random points inside the square and on its wall, and the three modes that three networks learn from such points."
)
study.figure(fig, "points_and_modes", caption)

# %% [markdown]
# The result prints with error bars. They measure the distance to the *Dirichlet* eigenvalues $2\pi^2$ and $5\pi^2$,
# and here they are nearly all penalty bias, which the corrected values remove to first order.

# %%
defaults[0]

# %% [markdown]
# ## What a repeated eigenvalue does
#
# On the square $\lambda_2 = \lambda_3$, and every combination $u_2\cos\theta + u_3\sin\theta$ has the same loss. The
# second network ends at an angle $\theta$ that depends on the seed. The third must be orthogonal to it, and completes
# the plane. So single modes differ from run to run, while the plane they span does not.

# %%
plane = exact.box_modes(square, 3, alpha=eps1)[1](x)[:, 1:]
panels = [(s, run, j) for s, run in zip(seeds, defaults) for j in (1, 2)]
fig, axes = plt.subplots(1, len(panels), figsize=(2.75 * len(panels), 3), sharey=True)
distances = []
for ax, (s, run, j) in zip(axes, panels):
    u = run.eigenfunctions(x)[:, j]
    (a, b), distance = paper.project(u, plane)
    distances.append(distance)
    image = ax.imshow(u.reshape(61, 61), origin="lower", extent=(0, 1, 0, 1), vmin=-2.2, vmax=2.2)
    ax.set(title=f"seed {seed + s}, $u_{j + 1}$: θ = {np.degrees(np.arctan2(b, a)) % 180:.0f}°", xlabel="$x_1$")
axes[0].set_ylabel("$x_2$")
fig.colorbar(image, ax=axes, shrink=0.8, label="$u$")
study.figure(fig, "repeated_eigenvalue", "Each seed learns another pair of second and third modes, in the same plane.")

# %% [markdown]
# ## Conclusion
#
# The method is three short functions and a loop. By hand and in the library it finds the Robin eigenvalues; the
# library's own recipe finds them far more closely. Compare eigenspaces, never single modes of a repeated eigenvalue.

# %% tags=["nbval-check-output"]
study.verify(jobs, runs)
study.check("by hand, all three are within 5% of the Robin values", np.allclose(hand["eigenvalues"], robin, rtol=0.05))
study.check("so is the library with the paper's recipe", np.allclose(recipe.eigenvalues, robin, rtol=0.05))
study.check("its own recipe is within 0.1%", all(np.allclose(r.eigenvalues, robin, rtol=1e-3) for r in defaults))
study.check("all seeds find the same plane, to 1%", max(distances) < 0.01)
study.finish()

# %% [markdown]
# ## Try this
#
# - Add a 2 to `seeds`. One new run trains, and the last figure gains a pair of modes at yet another angle.
# - Set `eps1 = 5.0`. All four runs train again, in about two minutes. The Robin values fall to about half of the
#   Dirichlet ones, and the networks follow them.
# - In `loss`, drop the factor 4 of the boundary term. The check against the library fails, only the run by hand trains
#   again, and it ends too low.
