"""Where the modes live. Start at `wells.py`, the one search, which serves every dimension.

`landscape.py` gives the potential and the energy of a Gaussian state, `scan.py` looks for dips of the potential, and
`descent.py` moves Gaussians downhill. `far_field.py` finds where the continuum begins. For Gauss rules, `truncation.py`
cuts the domain down to the wells, and `window.py` restates the problem there.
"""
