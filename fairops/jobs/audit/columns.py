"""The further columns that an audit's segments, controls, amounts and stages need."""

from collections.abc import Sequence
from dataclasses import dataclass

from fairops.config.settings import AuditSettings, Config
from fairops.errors import Refused
from fairops.warehouse.columns.answers import DECISIONS, Answers
from fairops.warehouse.columns.extras import ExtraColumn
from fairops.warehouse.columns.names import normalize_name


@dataclass(frozen=True)
class AnalysisColumns:
    """The columns of [audit], each with how it is read."""

    settings: AuditSettings
    by: Sequence[ExtraColumn]
    controls: Sequence[ExtraColumn]
    amounts: Sequence[ExtraColumn]
    stages: Sequence[ExtraColumn]

    @property
    def all(self) -> list[ExtraColumn]:
        return [*self.by, *self.controls, *self.amounts, *self.stages]

    def list_stage_conditions(self) -> list[tuple[str, str]]:
        """Return SQL for each stage's decision, and for the condition under which a person has reached that stage."""
        reached = ["TRUE", *(f"{stage.alias} = 1" for stage in self.stages)]
        return [(stage.alias, among) for stage, among in zip(self.stages, reached, strict=False)]


def choose_columns(config: Config, settings: AuditSettings) -> AnalysisColumns:
    """Return how to read each column that the settings name, and refuse those that would make a comparison empty."""
    _refuse_circular_columns(config, settings)
    categories = set(map(normalize_name, settings.categories))
    tiers = {normalize_name(name): values for name, values in settings.tiers.items()}
    by, controls, amounts, stages = [], [], [], []
    for n, name in enumerate(settings.by):
        by.append(ExtraColumn(f"segment{n}", f"audit.by[{n}]", name, "text"))
    for n, name in enumerate(settings.controls):
        is_code = normalize_name(name) in categories
        controls.append(ExtraColumn(f"control{n}", f"audit.controls[{n}]", name, "text" if is_code else "control"))
    for n, name in enumerate(settings.amounts):
        own = tiers.get(normalize_name(name), ())
        amounts.append(ExtraColumn(f"amount{n}", f"audit.amounts[{n}]", name, "tier" if own else "amount", tiers=own))
    for n, name in enumerate(settings.stages):
        stages.append(ExtraColumn(f"stage{n}", f"audit.stages[{n}]", name, "decision", _choose_answers(config, name)))
    return AnalysisColumns(settings, by, controls, amounts, stages)


def _choose_answers(config: Config, stage: str) -> Answers:
    """Return the values that pass a stage. The lists under [scores] belong to its decision column, if it has one."""
    owner = config.scores.decision or config.scores.prediction
    return (
        Answers.of_decisions(config.scores)
        if owner is None or normalize_name(owner) == normalize_name(stage)
        else DECISIONS
    )


def _refuse_circular_columns(config: Config, settings: AuditSettings) -> None:
    """Refuse to hold fixed the very thing that is compared: a protected column, the decision, or an amount."""
    compared = {normalize_name(name): "a protected column" for name in config.scores.groups}
    if config.scores.decision:
        compared[normalize_name(config.scores.decision)] = "the decision"
    for key, names in (("by", settings.by), ("controls", settings.controls)):
        if key == "controls":
            compared |= {normalize_name(name): "an amount" for name in settings.amounts}
        for name in names:
            if role := compared.get(normalize_name(name)):
                raise Refused(
                    "bad_config",
                    f"audit.{key} names {name!r}, which is {role}, so nothing would be left to compare.",
                    "Name a legitimate factor instead. The table by all protected columns compares within each.",
                )
