"""The words in which pages, forms and the terminal explain rates, criteria, constraints and losses."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass

from fairops.config.settings import ColumnValue, Config, as_list
from fairops.criteria import CRITERIA, CriterionName, Rate
from fairops.report import words
from fairops.results.audit import SubjectInfo
from fairops.results.versions import ComparedRule, DataInfo, MeaningInfo, RefusedRule, SettingsInfo
from fairops.wording import RATE_NAMES, format_count, format_percent, format_setting_points, list_briefly

Values = ColumnValue | list[ColumnValue] | None

COIN = "A coin is a lottery. Each person's draw is fixed, so they get the same answer every time."
SINGLE_CUTOFF = "the best single cut-off"


def describe_answer(column: str, yes: Values) -> str:
    """Return a yes in the user's own words, such as "status = Hired", from the values that are listed as yes."""
    values = [str(each).lower() if isinstance(each, bool) else each for each in as_list(yes)]
    return words.shorten(f"{column} = {list_briefly(values, 4) or 'yes'}")


@dataclass(frozen=True)
class Terms:
    """What the user calls an acceptance and a favorable outcome, and the unit of their costs."""

    accepted: str | None = None  # such as "status = Hired". None where fairops or a cut-off decides.
    favorable: str | None = None  # such as "repaid = 1"
    cost_unit: str | None = None

    @classmethod
    def of_fit(cls, data: DataInfo, cost_unit: str | None = None) -> "Terms":
        """Return the terms of a version or a comparison."""
        return cls(None, describe_answer(data["label"], data["favorable"]), cost_unit)

    @classmethod
    def of_audit(cls, subject: SubjectInfo) -> "Terms":
        """Return the terms of an audit."""
        return cls(subject["accepted_means"], subject["favorable_means"], subject["cost_unit"])

    @classmethod
    def of_config(cls, config: Config) -> "Terms":
        """Return the terms of a project, for decisions that are not read from a column."""
        outcomes = config.outcomes
        favorable = describe_answer(outcomes.label, outcomes.favorable) if outcomes else None
        return cls(None, favorable, config.report.cost_unit)

    @property
    def favorable_outcome(self) -> str:
        """The words "the favorable outcome", with the user's name for it."""
        return f"the favorable outcome ({self.favorable})" if self.favorable else "the favorable outcome"

    def explain_rate(self, rate: Rate) -> str:
        """Return what a rate is, as a phrase that starts with "the share"."""
        if rate == "selection_rate":
            return "the share who are accepted" + (f" ({self.accepted})" if self.accepted else "")
        return f"the share accepted among people {'with' if rate == 'tpr' else 'without'} {self.favorable_outcome}"

    def explain_rates_in(self, text: str) -> str:
        """Return the text, followed by what TPR and FPR are if it uses them."""
        used: list[Rate] = [rate for rate in ("tpr", "fpr") if RATE_NAMES[rate] in text]
        return " ".join([text, *(f"{RATE_NAMES[rate]} is {self.explain_rate(rate)}." for rate in used)])

    def head_rate(self, rate: Rate) -> str:
        """Return a table's header for a rate, with its explanation."""
        return f"{words.capitalize(RATE_NAMES[rate])}\n{self.explain_rate(rate)}"

    def name_loss_unit(self, false_positive_cost: float, false_negative_cost: float) -> str:
        """Return the unit of a loss. Where each mistake costs 1 and no unit is named, a loss counts mistakes."""
        return self.cost_unit or ("mistakes" if false_positive_cost == false_negative_cost == 1 else "cost units")

    def explain_loss(self, false_positive_cost: float, false_negative_cost: float) -> str:
        """Return the sentences that say what a loss is, at these costs."""
        mistakes = f"A mistake is to decline someone with {self.favorable_outcome}, or to accept someone without it."
        if self.name_loss_unit(false_positive_cost, false_negative_cost) == "mistakes":
            return f"{mistakes} Loss is the number of mistakes per person."
        unit = self.cost_unit or "cost units"
        return (
            f"{mistakes} The first costs {false_negative_cost:,.15g} and the second {false_positive_cost:,.15g} "
            f"{unit}. Loss is the cost of mistakes per person."
        )


def explain_criterion(name: CriterionName, terms: Terms | None = None) -> str:
    """Return what a criterion asks for, as a sentence."""
    favorable = (terms or Terms()).favorable_outcome
    match CRITERIA[name].equalizes:
        case ():
            return "No rate has to be equal between groups."
        case ("tpr",):
            return f"People with {favorable} are accepted equally often in every group."
        case ("fpr",):
            return f"People without {favorable} are accepted equally often in every group."
        case ("tpr", "fpr"):
            return f"People with {favorable} are accepted equally often in every group, and so are those without it."
        case rates:
            return f"Every group has the same {' and '.join(RATE_NAMES[rate] for rate in rates)}."


def name_rule(settings: SettingsInfo) -> str:
    """Return a rule's criterion and tolerance, such as "equalized odds within 2 points"."""
    criterion = CRITERIA[settings["criterion"]]
    has_tolerance = settings["tolerance"] and criterion.equalizes
    return criterion.title.lower() + (
        f" within {format_setting_points(settings['tolerance'])}" if has_tolerance else ""
    )


def name_compared_rule(rule: ComparedRule | RefusedRule) -> str:
    """Return the title of one of a comparison's rules."""
    return "One rule for everyone" if rule["name"] == "group_blind" else CRITERIA[rule["criterion"]].title


def list_constraints(settings: SettingsInfo) -> list[str]:
    """Return a phrase for each limit that a rule keeps to, beside its criterion."""

    def write(share: float) -> str:
        is_exact = abs(1000 * share - round(1000 * share)) < 1e-9
        return format_percent(share) if is_exact else f"{100 * share:.6g}%"

    phrases = []
    if (most := settings["max_selection_rate"]) is not None:
        phrases.append(f"at most {write(most)} of people are accepted")
    if least := settings["min_selection_rate"]:
        phrases.append(f"at least {write(least)} of people are accepted")
    if ratio := settings["min_impact_ratio"]:
        against = f" against {words.format_name(settings['reference'])}" if settings["reference"] else ""
        phrases.append(f"every impact ratio{against} is at least {ratio:g}")
    if tpr := settings["min_tpr"]:
        phrases.append(f"every group's TPR is at least {write(tpr)}")
    if share := settings["explore_share"]:
        phrases.append(f"at least {write(share)} are accepted at every score, to learn their outcomes")
    if settings["group_blind"]:
        phrases.append("one rule serves everyone, whatever their group")
    if not settings["randomize"]:
        phrases.append("no coin may decide")
    return phrases


def describe_constraints(settings: SettingsInfo) -> str:
    """Return a rule's constraints as one sentence, which says so if there are none."""
    return f"{words.capitalize('; '.join(list_constraints(settings)) or 'none')}."


def name_score(meaning: MeaningInfo) -> str:
    """Return the name of the column that a rule reads."""
    return words.shorten(meaning["score"] or meaning["prediction"] or "score")


def describe_missing(missing: Sequence[str]) -> str:
    """Return which scheduled nights were never decided, with the command that decides the first."""
    if len(missing) == 1:
        return f"The night of {missing[0]} was never decided. Run `fairops apply --date {missing[0]}`."
    return (
        f"{len(missing):,} scheduled nights from {missing[0]} to {missing[-1]} were never decided. "
        f"Start with `fairops apply --date {missing[0]}`."
    )


def describe_unchecked(unchecked: Sequence[dt.date], shadow: int | None = None) -> str:
    """Return which decided nights have not been checked, with the command that checks them."""
    first, last = unchecked[0], unchecked[-1]
    dates = f"--date {first}" if first == last else f"--from {first} --to {last}"
    nights = format_count(len(unchecked), "night was", "nights were")
    return f"{nights} decided and not checked. Run `fairops monitor {dates}{f' --shadow {shadow}' if shadow else ''}`."


def choose_loss_pattern(loss: float | None) -> str:
    """Return the format that gives a change in a loss as many decimals as `format_loss` gives the loss itself."""
    return f",.{len(format_loss(loss or 0.1).partition('e')[0].partition('.')[2])}f"


def format_loss(loss: float) -> str:
    """Return a loss per person to four digits, or if it is larger, as a whole number."""
    return f"{loss:,.0f}" if abs(loss) >= 1000 else f"{loss:z#.4g}"
