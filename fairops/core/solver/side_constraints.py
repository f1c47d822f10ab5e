"""The floors on TPR and selection rate, and the cap on selection rate.

They are imposed one by one, so that a conflict can be named, with the nearest value that can be met.
"""

import math

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.solver.column_generation import CandidateColumns, minimize_over_all_columns
from fairops.core.solver.master_problem import MasterProblem
from fairops.errors import Refused

_SLACK = 1e-9


def impose_side_constraints(
    candidates: CandidateColumns, master: MasterProblem, settings: FitSettings, may_accept_everyone: bool
) -> None:
    """Add the settings' floors and cap to the master problem, or raise Refused if no rule can meet them.

    Accepting no one meets every criterion and impact ratio. Accepting everyone meets the floors as well, so where that
    is allowed they need no check.
    """
    tpr = settings.min_tpr or 0.0
    if tpr and not may_accept_everyone:
        tpr = _require_reachable("min_tpr", tpr, _find_highest_tpr(candidates, master), settings)
    master.set_min_tpr(tpr)
    floor = settings.min_selection_rate or 0.0
    if floor and not may_accept_everyone:
        most = master.unobservable_selection - minimize_over_all_columns(candidates, master, -master.selection_weights)
        floor = _require_reachable("min_selection_rate", floor, most, settings)
    master.set_selection_bounds(floor, None)
    cap = settings.max_selection_rate
    if cap is not None:
        least = _find_least_selection(candidates, master)
        if least > cap + _SLACK:
            raise _build_cap_error(candidates, master, settings, cap, least)
        master.set_selection_bounds(floor, max(cap, least))


def _require_reachable(name: str, asked: float, most: float, settings: FitSettings) -> float:
    """Return the floor to impose, or raise Refused if `asked` exceeds the `most` possible by more than rounding."""
    if asked > most + _SLACK:
        raise Refused(
            "infeasible",
            f"No rule meets {name} = {asked:g}{_describe_parity(settings)}, "
            "without accepting scores that have no outcomes.",
            f"Lower {name} to {_format_rounded_down(most)}.",
        )
    return min(asked, most)


def _build_cap_error(
    candidates: CandidateColumns, master: MasterProblem, settings: FitSettings, cap: float, least: float
) -> Refused:
    """Return the error for a cap below the `least` possible selection rate, naming the conflicting floors."""
    floors = {"min_selection_rate": settings.min_selection_rate, "explore_share": settings.explore_share}
    conflicting = {name: value for name, value in floors.items() if value and value > cap}
    remedies = [f"Raise max_selection_rate to {_format_rounded_up(least)}"]
    remedies += [f"lower {name} to {cap:g}" for name in conflicting]
    if settings.min_tpr:
        # Lift the floors, to find the highest TPR that the cap allows.
        master.set_min_tpr(0)
        master.set_selection_bounds(None, None)
        master.set_selection_bounds(None, max(cap, _find_least_selection(candidates, master)))
        highest = _find_highest_tpr(candidates, master)
        if highest < settings.min_tpr:
            conflicting["min_tpr"] = settings.min_tpr
            remedies.append(f"lower min_tpr to {_format_rounded_down(highest)}")
    named = " and ".join(f"{name} = {value:g}" for name, value in conflicting.items())
    context = _describe_parity(settings) if "min_tpr" in conflicting else ""
    message = f"No rule meets max_selection_rate = {cap:g} together with {named}{context}."
    return Refused("infeasible", message, ", or ".join(remedies) + ".")


def _find_least_selection(candidates: CandidateColumns, master: MasterProblem) -> float:
    """Return the lowest overall selection rate that the constraints so far allow."""
    return master.unobservable_selection + minimize_over_all_columns(candidates, master, master.selection_weights)


def _find_highest_tpr(candidates: CandidateColumns, master: MasterProblem) -> float:
    """Return the highest TPR that all groups can reach together. The caller must set the floor on TPR again."""
    master.set_min_tpr(0, reward=1)
    return -minimize_over_all_columns(candidates, master, np.zeros(master.rate_count))


def _describe_parity(settings: FitSettings) -> str:
    """Return the clause of a message that names the criterion and any floor on the impact ratio."""
    ratio = f" and min_impact_ratio = {settings.min_impact_ratio:g}" if settings.min_impact_ratio else ""
    return f", under {settings.criterion}{ratio}"


def _format_rounded_down(value: float) -> str:
    """Return a value rounded down to four decimals, so that a floor suggested in a message can be met."""
    return f"{math.floor(value * 1e4 + 1e-5) / 1e4:g}"


def _format_rounded_up(value: float) -> str:
    """Return a value rounded up to four decimals, so that a cap suggested in a message can be met."""
    return f"{math.ceil(value * 1e4 - 1e-5) / 1e4:g}"
