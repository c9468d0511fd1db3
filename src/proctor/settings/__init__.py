"""What the user asked for, from flags and variables."""
