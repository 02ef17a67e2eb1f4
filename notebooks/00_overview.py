# %% [markdown]
# # Overview: which of the paper's claims hold?
#
# ## The problem
#
# A drum can ring only at certain pitches, and a trapped particle can have only certain energies. Both are
# *eigenvalues*: the numbers $\lambda$ for which
#
# $$-\Delta u + wu = \lambda u \quad \text{in a region}, \qquad u = 0 \quad \text{on its wall},$$
#
# has a solution other than zero. That solution $u$ is a *mode*, and the given function $w$ is the *potential*. In two or
# three dimensions one lays a grid over the region. In ten, a grid with 20 points on each axis has $10^{13}$ of them.
#
# ## The method
#
# The lowest mode is the function of least energy, $\int |\nabla u|^2 + wu^2$, among those of unit size that vanish on
# the wall. Each later mode has the least energy among those orthogonal to the earlier ones. The *Deep Ritz method* lets
# a neural network be the function, estimates the energy from random points, and lowers it by gradient descent. It needs
# no grid. A network obeys no constraint, so two *penalties* are added to the energy: one for not vanishing on the wall,
# and one for the wrong size or for overlap with an earlier mode. One network is trained for each eigenvalue, in turn.
#
# ![Random points in a square and on its wall, and the three modes that three networks learn from such points](../figures/points_and_modes.png)
#
# This is the method of X. Ji, Y. Jiao, X. Lu, P. Song and F. Wang, *Deep Ritz Method for Elliptical Multiple Eigenvalue
# Problems*, Journal of Scientific Computing 98, 48 (2024),
# [doi:10.1007/s10915-023-02443-8](https://doi.org/10.1007/s10915-023-02443-8). These notebooks are an independent
# reproduction. Notebooks [1](01_penalized_form.ipynb) to [7](07_error_bound.ipynb) follow the paper, and
# [15](15_size_and_dimension.ipynb) tries its abstract's claims. To solve a problem of your own, go to [notebook 10](10_your_own_problem.ipynb); to try a network of your own, to
# [notebook 12](12_your_own_method.ipynb).
#
# ## What we could read
#
# Of the journal article we had the abstract and the appendix. The method, the theorems, the settings and the nine
# figures come from the matching chapter of co-author P. Song's public thesis draft (GitHub,
# `shiki442/Graduation-Thesis`: `chapter2.tex` at d30d872, revised as `chapter3.tex` at 5ed458f). Wherever these
# notebooks disagree with "the paper" outside its abstract and appendix, the disagreement is with that chapter; the
# article may differ. The published values are *model-read*: a language model, and not a person, read them off the
# chapter's figures. [The data's page](../data/README.md#The-published-values) says how, and how closely. We found no code
# or data by the authors.
#
# ## The claims
#
# Each row is written by the notebook that it links to, which checks that its runs support the verdict. The rows use
# these words:
#
# | Word | Meaning |
# |:--|:--|
# | ε₁, ε₂ | the weights of the penalty on the wall, and of that on size and overlap |
# | λₖ, d | the k-th eigenvalue, and the dimension |
# | Dirichlet | the exact eigenvalues of the problem above |
# | Robin | the slightly lower ones that a penalised wall gives, even after perfect training |
# | corrected | after we have removed that bias, to first order; the paper does not |
# | the factor | our replacement for the wall's penalty: the network times a function that vanishes on the wall |
# | D, W | a network's depth and width |
# | n, N | the number of random points |
# | m | how many derivatives the wall and the modes have |
# | flagged | the library warns that the run should not be trusted |

# %% tags=["parameters"]
profile = "standard"  # or "smoke" or "paper"
seed = 0
train = False  # True retrains every run; False trains only those that are not stored
output = ""  # a folder for new runs and figures
device = "cpu"
scheduler = ""  # a Dask scheduler's address

# %% tags=["setup"]
from ritzlib.compendium import plots
from ritzlib.compendium.study import Study

study = Study("00_overview", globals())
notebooks = ["01_penalized_form", "03_square", "04_cube", "05_ball", "06_gradient_network", "07_error_bound"]
notebooks += ["15_size_and_dimension"]
beyond = ["08_subspace", "09_drums", "13_atoms_and_lattices", "14_slow_dynamics", "11_benchmarks"]
manifests = {name: study.read(f"claims/{name}.json") for name in notebooks + beyond}


def rows(names: list[str]) -> list[list[str]]:
    return [
        [*claim.values(), f"[{name[:2]}]({name}.ipynb#{section.replace(' ', '-')})"]
        for name in names
        for claim, section in zip(manifests[name]["claims"], manifests[name]["sections"], strict=True)
    ]


# %% tags=["nbval-check-output"]
plots.Table(["Claim", "Published", "Ours", "Verdict", "Notebook"], rows(notebooks))

# %% [markdown]
# ## Beyond the paper
#
# `Subspace` is our own method: one network for all the modes, or up to three dimensions a classical basis. Most of its
# test problems split into one-dimensional ones in some frame, which makes their answers known, and also flatters it.
# Those of [notebook 13](13_atoms_and_lattices.ipynb) do not.

# %% tags=["nbval-check-output"]
plots.Table(["Subject", "The paper", "Ours", "Verdict", "Notebook"], rows(beyond))

# %% [markdown]
# ## Conclusion
#
# The paper's loss and network reach the published accuracy in ten and twenty dimensions, and two cores are enough to
# show it, but only with our own way of training: the paper's optimiser and points do not get there at that cost. Most
# of the published error, and of ours, is the bias of the wall's penalty, which one more integral over the wall removes.
# The figures show other potentials and a weaker penalty than the text states, and with the text's penalty we miss our
# own tolerance. The error analysis proves convergence, with a gap from the third mode on, at a very slow rate.
# It does not remove the curse of dimensionality: that takes points drawn where the mode lives, and an exact wall.

# %% tags=["nbval-check-output"]
verdicts = {claim: verdict for claim, _, _, verdict, _ in rows(notebooks)}
accuracy = [verdict for claim, verdict in verdicts.items() if claim.startswith("Relative errors")]
readings = [verdict for claim, verdict in verdicts.items() if "figures show" in claim]
study.check("the published accuracy holds on the cube and on both balls", accuracy == ["holds"] * 3)
study.check("the figures, in 2-D and in 10-D, are not those of the text", readings == ["does not hold"] * 2)
study.check("the text's penalty misses our tolerance", any("we miss" in verdict for verdict in verdicts.values()))
study.check("so does the paper's recipe at our cost", any("our budget" in verdict for verdict in verdicts.values()))
study.finish()
