"""Compiling, caching and launching kernels. Only here are Numba's private names used."""
