"""The conflict graph, and what the theory of HOGWILD! makes of it."""
