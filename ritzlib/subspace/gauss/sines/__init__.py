"""The trial space for polygons and balls: sines, with singular functions at corners and around a hole.

Cells along the axes cannot follow a slanted or curved wall, so here the basis functions are global. As in a network
with one hidden *layer*, each is a *unit* m(y) sin(ω·y + b). Its *multiplier* m is 1, or a function that waves follow
badly. The frequencies ω fill an ellipsoid, whose semi-axes are the *band*. Each *level* of refinement widens the band.

`space.py` runs one round of the adaptive loop. Start there, and then follow its steps:

    layout.py   which units a level has; `corners.py` finds a polygon's singular corners
    layer.py    the units and their derivatives
    rules.py    Gauss rules on triangles and spherical shells; only here do polygons and balls differ
    ritz.py     Rayleigh–Ritz, with Dirichlet walls by Nitsche's method
    scan.py     the *scan*: a much denser quadrature, which shows what a Gauss rule misses of the coefficients
    errors.py   the error bars
    advice.py   what to say if they stay too large

The coordinates y are those of `ScaledProblem`, in which the domain's longest half-width is 1.
"""
