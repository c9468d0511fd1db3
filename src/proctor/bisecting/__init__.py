"""Finding the earlier cases that make a case fail."""
