"""Dividing a plan among shards, and joining their results."""
