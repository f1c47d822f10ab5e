"""Finding the nearest settings under which a rule without coins can be fitted.

Every value that is returned has been tried, so a remedy that names it works.
"""

from collections.abc import Callable

from fairops.config.settings import FitSettings
from fairops.criteria import CRITERIA

Works = Callable[[FitSettings], bool]
Changes = dict[str, float]

_STEPS = 10_000  # values have four decimals
# The value at which each constraint asks for nothing, in the order in which they are given up.
_LOOSEST: Changes = {
    "tolerance": 1.0,
    "min_impact_ratio": 0.0,
    "min_tpr": 0.0,
    "min_selection_rate": 0.0,
    "max_selection_rate": 1.0,
}


def list_constraints(settings: FitSettings) -> Changes:
    """Return the value of each constraint that asks for something."""
    values = {name: getattr(settings, name) for name in _LOOSEST}
    if not CRITERIA[settings.criterion].equalizes:
        del values["tolerance"]
    return {name: value for name, value in values.items() if value not in (None, _LOOSEST[name])}


def drop_parity(settings: FitSettings) -> FitSettings:
    """Return the settings with no constraint between groups."""
    return settings.but(tolerance=1.0, min_impact_ratio=None)


def find_nearest_value(settings: FitSettings, name: str, works: Works) -> float | None:
    """Return the value of one constraint that is nearest to the settings' and works, or None if even the loosest fails.

    The settings themselves must not work. This bisects, so it takes a looser value to work where a tighter one does.
    """
    if not works(settings.but(**{name: _LOOSEST[name]})):
        return None
    working = round(_LOOSEST[name] * _STEPS)
    failing: float = round(getattr(settings, name) * _STEPS, 6)
    while abs(working - failing) > 1:
        middle = round((working + failing) / 2)
        if works(settings.but(**{name: middle / _STEPS})):
            working = middle
        else:
            failing = middle
    return working / _STEPS


def find_remedies(settings: FitSettings, works: Works) -> list[Changes]:
    """Return some ways to loosen settings that do not work, each of which is enough. Dropping all must work.

    If the tolerance alone will do, that is the only way. Otherwise each other constraint that will do alone is one,
    and failing that, several are loosened together.
    """
    names = list(list_constraints(settings))
    remedies = []
    for name in names:
        value = find_nearest_value(settings, name, works)
        if value is not None:
            remedies.append({name: value})
            if name == "tolerance":
                break
    if remedies:
        return remedies
    # Drop them all, and take each back as far as it will go.
    changes = {name: _LOOSEST[name] for name in names}
    for name in reversed(names):
        del changes[name]
        if not works(settings.but(**changes)):
            value = find_nearest_value(settings.but(**changes), name, works)
            changes = {name: _LOOSEST[name] if value is None else value, **changes}
    return [changes]


def describe_changes(changes: Changes) -> str:
    """Return the changes as an instruction, such as `raise tolerance to 0.02 and lower min_tpr to 0.7`."""
    return " and ".join(
        f"{'raise' if _LOOSEST[name] else 'lower'} {name} to {value:g}" for name, value in changes.items()
    )
