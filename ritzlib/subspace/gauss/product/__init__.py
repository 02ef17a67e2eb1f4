"""The trial space for boxes and all of space: finite elements of high degree on a tensor-product mesh.

Each axis is cut into intervals and carries continuous piecewise polynomials. The basis is their products, and a *cell*
is a product of intervals. To keep that form, refining splits a whole *slab*: all cells that share one interval of one
axis. An infinite domain is truncated to a box, whose *artificial* ends move outward while a mode reaches them.

`space.py` runs one round of the adaptive loop. Start there, and then follow its steps:

    mesh.py         the intervals of each axis; `walls.py` has the conditions at their ends
    discrete.py     the matrices K and M, from `axis.py` (the basis on a line), `coefficients.py` and `forms.py`
    eigensolver.py  the lowest solutions of Kc = λMc, with `preconditioners.py`
    scan.py         the *scan*: a much denser quadrature, which shows what the Gauss rule misses of the coefficients
    errors.py       the error bars, from the formulas in `indicators.py`
    marking.py      which slabs to split and which ends to move; `resolution.py` asks for cells that fit each well
    splitting.py    where to split a slab: in the middle, or at a jump or a singularity (a *pole*)
    report.py       the modes as a result holds them (`modes.py`), and advice if the error stays too large

Symbols:

    y        the coordinates, in which the first truncated domain is [−1, 1]ᵈ; x is the user's
    A        the scalar factor of the diffusion, and `matrix` is its constant d×d factor
    V, a     w/ρ and A/ρ, for −div(A∇u) + wu = λρu
    H        the operator −div(A∇) + w
    m        the number of modes: the k wanted ones, and a few *spare* ones that show the gap above
    level    the k-th Ritz value, or the threshold above which no mode is bound if that is lower
    spread   the highest Ritz value minus the lowest

An array with one entry for each slab lists those of the first axis, then those of the second, and so on.
"""
