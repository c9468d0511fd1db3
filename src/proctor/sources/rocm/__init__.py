"""ROCm's CI conventions: installed payloads, TheRock's jobs, tiers, categories and presets."""
