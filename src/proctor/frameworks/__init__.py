"""What proctor knows of each test framework."""
