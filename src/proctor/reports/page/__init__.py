"""The HTML report: one file with its data, style and script, which needs no network."""
