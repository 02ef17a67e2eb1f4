"""Where the modes live: one search for the wells of a potential, which serves every dimension.

A *well* is a local minimum of the energy of a Gaussian state, over its centre and its widths. A *width* is a standard
deviation of the state's density, and an axis's *quantum* is the spacing of the levels of an oscillator of that width.

Start at `wells.py`. `landscape.py` gives the potential and the energy of a Gaussian, `scan.py` proposes starting
points, and `descent.py` minimises from them. `far_field.py` finds where the continuum begins. For Gauss rules,
`truncation.py` cuts the domain down to the wells, and `scaling.py` restates the problem there.
"""
