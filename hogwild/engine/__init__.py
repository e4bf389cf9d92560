"""Orders, threads, write modes and hot replicas. Nothing here knows a loss."""
