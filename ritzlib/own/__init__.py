"""What a user brings. `method.py` takes a whole method, whose functions `estimate.py` turns into a result.

`network.py`, `optimizer.py`, `points.py` and `loss.py` each check one part for `Penalized`. `adapter.py` lets a file
hold the weights of either kind, though it holds no code.
"""
