"""Words the notice that a person may be given of their own decision."""

import datetime as dt
from collections.abc import Mapping, Sequence

from fairops.core.groups import fold
from fairops.results.overrides import Notice
from fairops.store.override_files import Override

_HOW = {
    "lottery": "A lottery decided this: your application was in a range in which acceptance is drawn at random.",
    "rule": "This was decided automatically. No lottery played a part.",
    "person": "This was decided by a person who reviewed it. No lottery played a part.",
}


def list_principal_reasons(
    codes: Sequence[str], texts: Mapping[str, str], rule_decision: bool | None, override: Override | None
) -> list[str]:
    """Return the reasons to give someone who was declined: the reviewer's, or else the upstream model's, in order.

    The model's reasons are not why a person declined a row that the rule had accepted or held.
    """
    if override and override.notice:
        return [override.notice]
    if rule_decision is not False:
        return []
    by_code = {fold(code): text for code, text in texts.items()}
    return list(dict.fromkeys(by_code.get(fold(code), code) for code in codes))


def compose_notice(
    key: str, day: dt.date, decision: bool | None, reasons: list[str], by_chance: bool, by_person: bool, withdrawn: bool
) -> Notice:
    """Return a notice with the decision, how it was made and its reasons, and nothing about anyone else."""
    notice: Notice = {"id": key, "date": str(day), "decision": None, "reasons": [], "decided_by": None, "text": ""}
    subject = f"Your application {key} of {day}"
    if withdrawn:
        return {**notice, "text": f"{subject} has no decision: the one that was made has been withdrawn."}
    if decision is None:
        return {**notice, "text": f"{subject} has not been decided yet."}
    notice["decision"] = decision
    notice["decided_by"] = how = "person" if by_person else "lottery" if by_chance else "rule"
    lines = [f"{subject} was {'accepted' if decision else 'declined'}.", _HOW[how]]
    if reasons and not decision:
        notice["reasons"] = reasons
        lines.append(
            "The principal reasons why it was not accepted outright:" if how == "lottery" else "The principal reasons:"
        )
        lines += [f"- {reason}" for reason in reasons]
    return {**notice, "text": "\n".join(lines)}
