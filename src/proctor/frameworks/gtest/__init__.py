"""What proctor knows about GoogleTest: its flags, filters, listings, events and reports."""
