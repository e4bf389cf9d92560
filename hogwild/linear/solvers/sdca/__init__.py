"""Stochastic dual coordinate ascent, the solver for wide data."""
