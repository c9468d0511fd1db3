"""Spreading a run over the nodes of a Slurm allocation."""
