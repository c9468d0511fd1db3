"""With `--split`, which entries' cases may share processes."""

from collections import defaultdict

from proctor.model.test import Recipe


class Circles:
    """One process runs a case once, so entries that have a case in common go to different ones."""

    def __init__(self) -> None:
        self._owners: list[dict[str, str]] = []
        self._of_recipe: dict[Recipe, list[int]] = defaultdict(list)

    def join(self, entry: str, recipe: Recipe, cases: list[str]) -> int:
        """No two recipes have the same circle, since an override may yet make them equal."""
        circles = self._of_recipe[recipe.common]
        fitting = (one for one in circles if _is_free(self._owners[one], entry, cases))
        if (circle := next(fitting, len(self._owners))) == len(self._owners):
            circles.append(circle)
            self._owners.append({})
        self._owners[circle].update(dict.fromkeys(cases, entry))
        return circle


def _is_free(owners: dict[str, str], entry: str, cases: list[str]) -> bool:
    return all(owners.get(case, entry) == entry for case in cases)
