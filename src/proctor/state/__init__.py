"""What proctor stores: run folders, journals and history."""
