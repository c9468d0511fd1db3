"""Records only. They import nothing else of ours."""
