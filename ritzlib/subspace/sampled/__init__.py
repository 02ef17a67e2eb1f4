"""`Subspace` on sampled points: above three dimensions, and wherever there is no Gauss rule. Notebook 8 derives it.

The operator is H = (−div A∇ + w)/ρ. One network gives m ≥ k functions U; those beyond the k wanted ones are *spare*.
On random points we estimate K = UᵀHU and M = UᵀU. Training minimises the sum of the Ritz values θ, the eigenvalues of
M⁻¹K, with a small weight on the spare ones. If U spans an eigenspace, these are exact on any sample. So the noise falls
with the residual Hu − θu.

Each function is u_j = c Σ_e exp(J_e) f_ej. The *cutoff* c is zero on Dirichlet walls. An *envelope* exp(J_e) holds the
decay around one well, which all modes share, and a *factor* f_ej holds one mode's nodes. For identical particles,
each function is also summed over their permutations, by `numerics/symmetry.py`. A solve has five steps:

1. `locate/wells.py` finds the wells. The lowest sets the units: its *width* for lengths, and its *quantum*, the spacing
   of its levels, for energies.
2. `ground.py` fits an envelope to the ground state of each well.
3. `start.py` finds the first factors by Rayleigh–Ritz in a fixed basis, the *wide basis* of `basis.py`.
4. `training.py` trains the whole network.
5. `bars.py` gives the Ritz values and their error bars on new points. `confirm.py` checks them against other
   estimates, and `report.py` normalises the modes and adds any other *doubts*: the reasons to flag the result.

Read `run.py` first, which calls these steps, and then the steps in order. They rest on:

- `cloud.py`: the points, which are *walkers*, Metropolis chains whose density follows the modes;
- `network.py` and `features.py`: the network and its inputs;
- `operator.py` and `jets.py`: HU in one forward pass;
- `ritz.py`: the Ritz pairs of a sampled K, which is not symmetric;
- `exchange.py`: the check that identical particles are identical;
- `checkpoint.py`: saving and resuming a run.

In shapes, n counts points, d axes, and m or `count` functions.
"""
