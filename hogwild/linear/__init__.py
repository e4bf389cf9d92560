"""Linear models: losses, solvers and estimators."""
