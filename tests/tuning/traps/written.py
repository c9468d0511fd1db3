"""Reads the settings that `tune` has written."""


def named(written, **effect):
    """Returns the names in the overrides that have this effect."""
    fitting = [one for one in written.get("override", ()) if effect.items() <= one.items()]
    assert all(one["reason"] and one["tuned"] for one in fitting)
    names = ([one["name"]] if isinstance(one["name"], str) else one["name"] for one in fitting)
    return sorted(name for own in names for name in own)
