"""Sources turn a target into tests. Nothing downstream asks where a test came from."""
