"""Floors and caps, imposed one by one, so that a conflict is named with the nearest value that can be met."""

import math

import numpy as np

from fairops.config.settings import FitSettings
from fairops.core.solver.column_generation import Menu, minimize
from fairops.core.solver.program import Program
from fairops.errors import Refused

_SLACK = 1e-9


def impose_side_constraints(menu: Menu, program: Program, settings: FitSettings, may_accept_everyone: bool) -> None:
    """Accepting no one meets every criterion and impact ratio. Accepting everyone meets the floors as well."""
    tpr, floor = settings.min_tpr or 0.0, settings.min_selection_rate or 0.0
    if tpr and not may_accept_everyone:
        tpr = _reachable("min_tpr", tpr, _highest_tpr(menu, program), settings)
    program.set_min_tpr(tpr)
    if floor and not may_accept_everyone:
        most = program.explored - minimize(menu, program, -program.selection)
        floor = _reachable("min_selection_rate", floor, most, settings)
    program.set_selection(floor, None)
    if (cap := settings.max_selection_rate) is not None:
        if (least := _least_selection(menu, program)) > cap + _SLACK:
            raise _cap_conflict(menu, program, settings, cap, least)
        program.set_selection(floor, max(cap, least))


def _reachable(name: str, asked: float, most: float, settings: FitSettings) -> float:
    if asked > most + _SLACK:
        raise Refused(
            "infeasible",
            f"No rule meets {name} = {asked:g}{_under(settings)}, without accepting scores that have no outcomes.",
            f"Lower {name} to {_down(most)}.",
        )
    return min(asked, most)


def _cap_conflict(menu: Menu, program: Program, settings: FitSettings, cap: float, least: float) -> Refused:
    floors = {"min_selection_rate": settings.min_selection_rate, "explore_share": settings.explore_share}
    against = {name: value for name, value in floors.items() if value and value > cap}
    remedies = [f"Raise max_selection_rate to {math.ceil(least * 1e4 - 1e-5) / 1e4:g}"]
    remedies += [f"lower {name} to {cap:g}" for name in against]
    if settings.min_tpr:
        program.set_min_tpr(0)
        program.set_selection(None, None)
        program.set_selection(None, max(cap, _least_selection(menu, program)))
        if (highest := _highest_tpr(menu, program)) < settings.min_tpr:
            against["min_tpr"] = settings.min_tpr
            remedies.append(f"lower min_tpr to {_down(highest)}")
    named = " and ".join(f"{name} = {value:g}" for name, value in against.items())
    context = _under(settings) if "min_tpr" in against else ""
    message = f"No rule meets max_selection_rate = {cap:g} together with {named}{context}."
    return Refused("infeasible", message, ", or ".join(remedies) + ".")


def _least_selection(menu: Menu, program: Program) -> float:
    return program.explored + minimize(menu, program, program.selection)


def _highest_tpr(menu: Menu, program: Program) -> float:
    program.set_min_tpr(0, reward=1)
    return -minimize(menu, program, np.zeros(2 * program.groups))


def _under(settings: FitSettings) -> str:
    ratio = f" and min_impact_ratio = {settings.min_impact_ratio:g}" if settings.min_impact_ratio else ""
    return f", under {settings.criterion}{ratio}"


def _down(value: float) -> str:
    return f"{math.floor(value * 1e4 + 1e-5) / 1e4:g}"
