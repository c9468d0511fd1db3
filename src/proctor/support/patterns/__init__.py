"""CMake's regular expressions: their syntax, and matching them against endless output."""
