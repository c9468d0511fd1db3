"""Planning decides which tests a run holds."""
