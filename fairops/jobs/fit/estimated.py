"""What a fit does differently where groups are known only as probabilities."""

from dataclasses import replace

from fairops.config.settings import Config, FitSettings
from fairops.core.counts import Counts
from fairops.core.estimation.counts import ENOUGH_PEOPLE
from fairops.core.estimation.proxy import Proxy
from fairops.core.groups import format_group
from fairops.core.independence import design_effect
from fairops.errors import Refused
from fairops.jobs.context import Context
from fairops.warehouse.counts.clusters import BY_LABEL, are_independent, sum_clusters, with_clusters
from fairops.warehouse.counts.estimated_cells import NO_EVIDENCE, split_by_estimated_group
from fairops.warehouse.counts.for_fits import build_grouping_maker
from fairops.warehouse.counts.for_recalibration import Learned, learn_estimator
from fairops.warehouse.rows import Rows
from fairops.wording import list_briefly


def refuse_settings_that_need_known_groups(config: Config, settings: FitSettings) -> None:
    """Refuse a fit by group, or a private one, if a protected column is estimated."""
    if not config.groups.probabilities:
        return
    columns = list_briefly(config.groups.probabilities)
    if not settings.group_blind:
        raise Refused(
            "estimated_group",
            f"A rule by group would decide people by a guess at their {columns}, which is known only as probabilities. "
            "That is wrong for many of them, and no way round a law against deciding by group.",
            "Pass --group-blind, or set fit.group_blind = true, for one rule for everyone.",
        )
    if settings.epsilon:
        message = (
            f"A private fit cannot estimate {columns}: one person can move an estimate by more than the noise hides."
        )
        raise Refused("bad_config", message, "Leave out fit.epsilon.")


def estimate_groups(
    context: Context, proxy: Proxy, rows: Rows, stated: Counts, recurring: bool
) -> tuple[Counts, Learned]:
    """Return the counts of some rows by all their groups, given those by the stated ones, and the estimator."""
    engine = context.engine
    if are_independent(rows, recurring):
        learned = learn_estimator(engine, rows, proxy)
    else:
        learned = learn_estimator(engine, with_clusters(engine, rows, recurring), proxy, "cluster")
    learned.refuse_without_probabilities(rows)
    counts = split_by_estimated_group(learned.estimator, rows, stated, build_grouping_maker(context.config))
    (effects,) = design_effect(sum_clusters(engine, rows, counts.grouping, BY_LABEL, recurring))
    design_effects = tuple(counts.design_effect(group) * float(effect) for group, effect in enumerate(effects))
    return replace(counts, design_effects=design_effects), learned


def refuse_unmeasurable_groups(counts: Counts, learned: Learned) -> None:
    """Refuse counts with a group whose rates would be noise, which a rule would then be bent to."""
    proxy = learned.estimator.proxy
    if learned.estimator.correction.is_certain:
        return
    weak = [
        index
        for index, levels in enumerate(counts.levels)
        if levels.labelled.sum() < ENOUGH_PEOPLE * counts.design_effect(index)
    ]
    if not weak:
        return
    names = list_briefly(format_group(counts.grouping.groups[index]) for index in weak)
    if proxy.place and any(counts.design_effect(index) >= NO_EVIDENCE for index in weak):
        cause = f"their probabilities hardly differ between people of one {proxy.place}"
        remedy = "Use probabilities that draw on names as well as on places, and check groups.place."
    else:
        cause = f"the probabilities tell less of each than {ENOUGH_PEOPLE} people of known group would"
        remedy = "Join rare groups with groups.merge, take a column out of scores.groups, or fit on more dates."
    raise Refused("cannot_be_measured", f"The rates of {names} cannot be measured: {cause}.", remedy)
