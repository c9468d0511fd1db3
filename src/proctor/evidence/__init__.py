"""Collects what a test process reports, on its own host, and keeps out what others write.

The MPI supervisor ships this package to other hosts. So it imports only the standard library and
`support.processes`.
"""
