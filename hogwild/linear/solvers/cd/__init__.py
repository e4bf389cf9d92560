"""Coordinate descent on a quadratic model, the solver for smooth losses under L1."""
