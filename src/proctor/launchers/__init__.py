"""Programs that start a test program: wrappers and MPI."""
