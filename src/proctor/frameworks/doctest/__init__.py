"""doctest."""
