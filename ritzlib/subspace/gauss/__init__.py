"""`Subspace` in one to three dimensions: Rayleigh–Ritz in a classical basis, with integrals by Gauss rules.

The problem is −div(A∇u) + wu = λρu. For basis functions φ_i, the Ritz values θ solve Kc = θMc, where
K_ij = ∫ A∇φ_i·∇φ_j + wφ_iφ_j and M_ij = ∫ ρφ_iφ_j. Notebook 9 derives the method. Read in this order:

    choice.py      truncates and scales the problem, and chooses the basis
    loop.py        solves, estimates the error and refines, until that is small or the work is spent
    product/       the basis for boxes and all of space: products of piecewise polynomials
    sines/         the basis for polygons and balls: sines, with singular functions at the corners
    quadrature.py  Gauss rules and product grids, for both
    advice.py      the words that both use when they miss the tolerance
"""
