"""Ranks: how they start, and what each leaves behind."""
