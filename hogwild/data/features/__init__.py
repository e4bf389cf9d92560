"""Raw text and tables as sparse rows. See docs/features.md."""
