"""Ways to minimise the objective of a linear model."""
