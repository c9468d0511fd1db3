"""With `--split`, which entries' cases may share processes."""

from collections import defaultdict

from proctor.model.test import Recipe


class Circles:
    """One process runs a case once, so entries that have a case in common go to different ones."""

    def __init__(self) -> None:
        self._owners: dict[Recipe, list[dict[str, str]]] = defaultdict(list)

    def join(self, entry: str, recipe: Recipe, cases: list[str]) -> int:
        circles = self._owners[recipe.common]
        fitting = (at for at, owners in enumerate(circles) if _is_free(owners, entry, cases))
        if (circle := next(fitting, len(circles))) == len(circles):
            circles.append({})
        circles[circle].update(dict.fromkeys(cases, entry))
        return circle


def _is_free(owners: dict[str, str], entry: str, cases: list[str]) -> bool:
    return all(owners.get(case, entry) == entry for case in cases)
