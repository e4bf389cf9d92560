"""Minimum cuts with two labels or more."""
