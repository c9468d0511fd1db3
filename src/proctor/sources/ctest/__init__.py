"""CTest trees: ctest evaluates their files, and we turn its listing into tests."""
