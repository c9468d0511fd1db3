"""Where jobs run: this machine, or the nodes of a Slurm allocation."""
