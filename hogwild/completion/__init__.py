"""Low-rank matrix completion."""
