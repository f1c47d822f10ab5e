"""What whoever approves a version must be told. The version's page and Airflow's approval form both say it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fairops.core.fit.version_evidence import TRIVIAL_WORDS
from fairops.criteria import CRITERIA
from fairops.report import words
from fairops.report.terms import (
    SINGLE_CUTOFF,
    Terms,
    explain_criterion,
    format_loss,
    name_score,
)
from fairops.results.versions import BandInfo, DiffResult, PromotionInfo, RejectionInfo, VersionGroup, VersionInfo
from fairops.wording import (
    RATE_NAMES,
    UNDER_FOUR_FIFTHS,
    format_band,
    format_headcount,
    format_percent,
    format_points,
    format_ratio,
    format_setting_points,
    list_briefly,
)

LOOSE_BOUND = 0.1  # a gap's bound is worth a warning when it is more than this above the tolerance
_MANY_COINS = 0.1  # a share of people
_MOST_BANDS = 6  # a constrained rule for everyone can have hundreds


@dataclass(frozen=True)
class Standing:
    """Where a version stands in the store's log."""

    in_force: int | None = None  # the version that decides the next night
    scheduled: Sequence[PromotionInfo] = ()  # the promotions that start later
    rejection: RejectionInfo | None = None  # of this version


def describe_standing(number: int, standing: Standing) -> str:
    """Return whether a version is in force, which one is, and which are to come."""
    if standing.in_force == number:
        text = "It is in force."
    elif standing.in_force is None:
        text = "No version is in force."
    else:
        text = f"It is not in force: version {standing.in_force} is."
    for promotion in standing.scheduled:
        which = "This version" if promotion["version"] == number else f"Version {promotion['version']}"
        text += f" {which} takes over on {promotion['effective']}."
    return text


def describe_criterion(version: VersionInfo, terms: Terms) -> str:
    """Return a version's criterion, what that means, and any tolerance."""
    settings = version["settings"]
    criterion = CRITERIA[settings["criterion"]]
    text = f"{criterion.title}. {explain_criterion(criterion.name, terms)}"
    if criterion.equalizes and settings["tolerance"]:
        text += f" Groups may differ by up to {format_setting_points(settings['tolerance'])}."
    return text


def describe_loss(version: VersionInfo, terms: Terms) -> str:
    """Return a version's loss in the user's unit, beside that of the best single cut-off."""
    settings = version["settings"]
    unit = terms.name_loss_unit(settings["false_positive_cost"], settings["false_negative_cost"])
    loss = f"{format_loss(version['expected_loss'])} {unit} per person"
    return (
        f"{f'It makes {loss}' if unit == 'mistakes' else f'Its mistakes cost {loss}'}, against "
        f"{format_loss(version['single_threshold_loss'])} for {SINGLE_CUTOFF}, with no criterion and no constraint."
    )


def describe_change(change: DiffResult) -> str:
    """Return how many people gain and lose against the version in force."""
    people = sum(group["people"] for group in change["groups"])
    return (
        f"Against version {change['before']}, it accepts {format_headcount(round(change['gain']))} who would have been "
        f"declined, and declines {change['lose']:,.0f} who would have been accepted, of the {people:,.0f} that it was "
        "fitted on."
    )


def describe_bounds(version: VersionInfo) -> list[str]:
    """Return a sentence on how large each gap that matters to the criterion can be among new people."""
    return [
        f"Groups differ in {RATE_NAMES[rate]} by {format_points(version['gaps'][rate])} on this data. Among new people "
        f"the gap is at most {format_points(version['gap_bounds'][rate])}, with {version['confidence']:.0%} confidence."
        for rate in CRITERIA[version["settings"]["criterion"]].equalizes or ("tpr", "fpr")
        if version["gaps"][rate] is not None and version["gap_bounds"][rate] is not None
    ]


def compute_impact_ratios(version: VersionInfo) -> list[float | None]:
    """Return each group's selection rate over the highest, as the four-fifths rule has it whatever the reference."""
    highest = max((group["selection_rate"] or 0.0 for group in version["groups"]), default=0.0)
    rates = [group["selection_rate"] for group in version["groups"]]
    return [rate / highest if rate is not None and highest else None for rate in rates]


def is_under_four_fifths(ratio: float | None) -> bool:
    """Return whether a fitted rule's ratio is under four fifths by more than the solver's rounding."""
    return ratio is not None and ratio < 0.8 - 1e-9


def list_warnings(version: VersionInfo, standing: Standing, with_figures: bool = True) -> list[str]:
    """Return every reason to stop before a version is approved, the gravest first.

    Without figures, no group is named and no rate is given, as a version under restricted/ requires.
    """
    warnings = []
    if rejection := standing.rejection:
        warnings.append(f"It was rejected on {rejection['at'][:10]}: {words.shorten(rejection['reason'], 300)}")
    if version["trivial"]:
        warnings.append(f"This rule {TRIVIAL_WORDS[version['trivial']]}.")
    warnings += warn_of_impact(version, with_figures)
    warnings += _warn_of_borderline_impact(version, with_figures)
    warnings += _warn_of_loose_bounds(version, with_figures)
    if version["data"]["observed_for"] == "accepted":
        warnings.append("Only accepted people have an outcome, so its fairness to everyone else cannot be measured.")
    if version["randomized_share"] >= _MANY_COINS:
        share = format_percent(version["randomized_share"]) if with_figures else "a tenth or more"
        warnings.append(f"A lottery, the coin, decides for {share} of people.")
    if len({str(group["bands"]) for group in version["groups"]}) > 1:
        warnings.append(
            "Its cut-offs differ by group. That is unlawful in some settings, such as employment tests and credit in "
            "the US, so ask counsel before using it."
        )
    return warnings


def split_bands(group: VersionGroup, version: VersionInfo) -> tuple[list[str], list[str], list[str]]:
    """Return the scores at which a group is accepted, is decided by the coin, and is declined."""

    def describe(band: BandInfo) -> str:
        scores = format_band(band["threshold"], band["until"], version["meaning"]["higher_is_better"])
        if band["probability"] in (0, 1):
            return scores
        return f"{scores}: {format_percent(min(max(band['probability'], 0.001), 0.999))} accepted"

    def shorten(texts: list[str]) -> list[str]:
        return texts if len(texts) <= _MOST_BANDS else [*texts[:2], f"{len(texts) - 4:,} more bands", *texts[-2:]]

    bands = group["bands"]
    return (
        shorten([describe(band) for band in bands if band["probability"] == 1]),
        shorten([describe(band) for band in bands if 0 < band["probability"] < 1]),
        shorten([describe(band) for band in bands if band["probability"] == 0]),
    )


def describe_score(version: VersionInfo) -> str:
    """Return which column the rule reads, and which way it points."""
    meaning = version["meaning"]
    return (
        f"The rule reads {name_score(meaning)}, where {'higher' if meaning['higher_is_better'] else 'lower'} is better."
    )


def warn_of_impact(version: VersionInfo, with_figures: bool = True) -> Iterator[str]:
    """Yield a warning if any group is under four fifths of the highest selection rate."""
    ratios = zip(compute_impact_ratios(version), version["groups"], strict=True)
    under = sorted(((ratio, group) for ratio, group in ratios if is_under_four_fifths(ratio)), key=lambda x: x[0] or 0)
    if under and not with_figures:
        yield f"At least one group is {UNDER_FOUR_FIFTHS} of the highest selection rate."
    elif under:
        best = max(version["groups"], key=lambda group: group["selection_rate"] or 0.0)
        ratio, worst = under[0]
        others = list_briefly((words.format_name(group["group"]) for _, group in under[1:]), 5)
        yield (
            f"{words.format_name(worst['group'])} is {UNDER_FOUR_FIFTHS} of the highest selection rate: "
            f"{format_percent(worst['selection_rate'])} are accepted, against {format_percent(best['selection_rate'])} "
            f"for {words.format_name(best['group'])}, an "
            f"impact ratio of {format_ratio(ratio)}." + (f" Also under: {others}." if others else "")
        )


def _warn_of_borderline_impact(version: VersionInfo, with_figures: bool) -> Iterator[str]:
    """Yield a warning if no group is under four fifths, but the intervals of the selection rates allow that one is."""
    ratios = compute_impact_ratios(version)
    rated = [(ratio, group) for ratio, group in zip(ratios, version["groups"], strict=True) if ratio is not None]
    if version["trivial"] or len(rated) < 2 or any(map(is_under_four_fifths, ratios)):
        return
    best = max(rated, key=lambda pair: pair[0])[1]
    highest = best["intervals"]["selection_rate"][1]
    borderline = [
        f"{words.format_name(group['group'])} ({format_ratio(ratio)})"
        for ratio, group in sorted(rated, key=lambda pair: pair[0])
        if group is not best and is_under_four_fifths(group["intervals"]["selection_rate"][0] / highest)
    ]
    if borderline:
        which = list_briefly(borderline, 5) if with_figures else "at least one group"
        yield f"The impact ratio is borderline for {which}: among new people it could be {UNDER_FOUR_FIFTHS}."


def _warn_of_loose_bounds(version: VersionInfo, with_figures: bool) -> Iterator[str]:
    settings, terms = version["settings"], Terms.of_fit(version["data"])
    bounds = {rate: version["gap_bounds"][rate] or 0.0 for rate in CRITERIA[settings["criterion"]].equalizes}
    rate = max(bounds, key=lambda each: bounds[each], default=None)
    if rate and bounds[rate] > settings["tolerance"] + LOOSE_BOUND:
        size = f"as much as {format_points(bounds[rate])}" if with_figures else "far more than the tolerance"
        yield (
            "Some group has too few people to be sure of the criterion. Among new people, groups may differ by "
            f"{size} in {RATE_NAMES[rate]}, {terms.explain_rate(rate)}."
        )
