"""Sines, with corner terms, on polygons and balls."""
