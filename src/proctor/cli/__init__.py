"""The command line: a module for each command, and the steps from its words to its settings."""

import gc

# Imports make many objects, and runs up to millions of small records, but few are in cycles.
gc.set_threshold(200_000, 50, 100)
