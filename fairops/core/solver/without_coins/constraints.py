"""The settings' constraints on rates, in the one form that the searches for a rule without coins need."""

from dataclasses import dataclass

from fairops.config.settings import FitSettings
from fairops.criteria import CRITERIA, Rate

ROUNDING = 1e-9  # a rule that misses a constraint by no more than this meets it


@dataclass(frozen=True)
class Parity:
    """The constraint that no group's rate is below `ratio * top - tolerance`.

    `top` is the rate of the reference group, or without one, the highest rate.
    """

    rate: Rate
    ratio: float = 1.0
    tolerance: float = 0.0
    reference: int | None = None


def list_parities(settings: FitSettings, reference: int | None) -> list[Parity]:
    """Return the constraints between groups that the criterion and the floor on the impact ratio make."""
    parities = [Parity(rate, tolerance=settings.tolerance) for rate in CRITERIA[settings.criterion].equalizes]
    if settings.min_impact_ratio:
        parities.append(Parity("selection_rate", ratio=settings.min_impact_ratio, reference=reference))
    return parities


def get_selection_limits(settings: FitSettings) -> tuple[float, float]:
    """Return the floor and the cap on the overall selection rate, which are 0 and 1 where none is set."""
    cap = settings.max_selection_rate
    return settings.min_selection_rate or 0.0, 1.0 if cap is None else cap
