"""Descent on a quadratic model of a smooth loss: the solver for narrow data, and for L1."""
