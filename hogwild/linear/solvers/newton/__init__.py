"""Newton's method, the solver for narrow or badly conditioned data."""
