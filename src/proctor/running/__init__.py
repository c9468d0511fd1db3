"""A run: the loop that joins scheduler, executor, judge and journal."""
