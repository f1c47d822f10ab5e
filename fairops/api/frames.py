"""Fitting and deciding on a polars, pandas or Arrow table, with no store."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, TypeVar, cast

import polars as pl

from fairops.api.tables import as_polars, convert_to_kind, detect_kind, list_columns
from fairops.config.load import override_settings, validate_settings
from fairops.config.settings import ApplySettings, ColumnValue, Config, Merges, Scores
from fairops.criteria import CriterionName
from fairops.errors import Refused
from fairops.jobs.in_memory import TABLE, decide_table, fit_table
from fairops.jobs.one_row import Decision, InForce, RowDecider, UnknownGroup
from fairops.jobs.versions import describe_version
from fairops.results.common import ByRate
from fairops.results.versions import VersionGroup, VersionInfo
from fairops.store.salt import refuse_unless_text
from fairops.store.version import Version
from fairops.warehouse.columns.names import find_positions
from fairops.wording import format_percent

Frame = TypeVar("Frame")
# The keys of [scores] that say how a row's score and groups are read.
_SCORE_KEYS = {
    "score",
    "prediction",
    "higher_is_better",
    "groups",
    "accepted",
    "declined",
    "undecided",
    "missing_values",
}


class Predictor:
    """A rule for each group, and its evidence. `fairops.fit` and `Project.predictor` make one."""

    def __init__(self, version: Version, project: InForce | None = None) -> None:
        self._version = version
        self._salt = project.salt if project else None
        self._apply = project.apply if project else ApplySettings()
        self._scores = project.scores if project else _recall_scores(version)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Predictor":
        """Return the predictor that `to_json` wrote, or that a version's file in a store holds."""
        try:
            return cls(Version.model_validate_json(text))
        except ValueError:
            raise Refused("bad_file", "This is not a stored predictor.", "Pass the text of to_json().") from None

    def to_json(self) -> str:
        """Return the predictor as text that `from_json` reads."""
        return self._version.model_dump_json(indent=1)

    def describe(self) -> VersionInfo:
        """Return the rules and all their evidence, as `fairops show --json` prints a version."""
        return describe_version(self._version)

    @property
    def expected_loss(self) -> float:
        """The cost of errors per person, on the people that it was fitted on."""
        return self._version.evidence.expected_loss

    @property
    def randomized_share(self) -> float:
        """The share of those people whose decision a coin makes."""
        return self._version.evidence.randomized_share

    @property
    def gaps(self) -> ByRate:
        """For TPR, FPR and the selection rate, the highest group's rate less the lowest's."""
        return self.describe()["gaps"]

    @property
    def groups(self) -> list[VersionGroup]:
        """Each group's rule, beside its rates."""
        return self.describe()["groups"]

    @property
    def notes(self) -> list[str]:
        """What a reader must know about this fit, such as rows that were left out."""
        return self._version.notes

    @property
    def version(self) -> int:
        """The version's number in its store."""
        return self._version.version

    def decide(
        self,
        frame: Frame,
        *,
        id: str | None = None,
        salt: str | None = None,
        person: str | None = None,
        model: str | None = None,
        unknown_group: UnknownGroup | None = None,
        max_held_share: float | None = None,
        allow_trivial: bool = False,
    ) -> Frame:
        """Return a decision for each row, in the same order and the same kind of table.

        Its columns are id, score, the protected columns, probability, coin, decision and held. `id`, `person` and
        `model` name columns of the frame. `salt` is the secret behind each person's coin, and must never change.
        `unknown_group` and `max_held_share` are the keys of [apply]. A rule that ignores the score needs
        `allow_trivial`. A project's predictor takes all of these from the project.
        """
        salt, own = self._choose_salt(salt, allow_trivial), self._scores
        if not (id := id or own.id):
            raise Refused("bad_arguments", "Deciding needs each row's id.", "Name a unique column with id=.")
        person, model = person or own.person, model or own.model
        scores = own.model_dump(include=_SCORE_KEYS) | {"id": id, "person": person, "model": model}
        apply = {
            "unknown_group": unknown_group or self._apply.unknown_group,
            "max_held_share": self._apply.max_held_share if max_held_share is None else max_held_share,
        }
        config = _build_config(scores, apply=apply)
        groups = own.groups
        if self._version.predictor.group_blind:  # it decides without them, and only passes on those that are there
            groups = [name for name in groups if find_positions(name, list_columns(frame))]
        table = as_polars(frame, [id, person, model, own.score, own.prediction, *groups])
        return _convert_back(frame, decide_table(config, table, self._version, salt))

    def decide_one(
        self,
        /,
        *,
        salt: str | None = None,
        unknown_group: UnknownGroup | None = None,
        allow_trivial: bool = False,
        **row: object,
    ) -> Decision:
        """Return the decision that `apply` would make of one row, in microseconds. Nothing is recorded.

        Give `id`, `score`, each protected column by its name, and `person` and `model` if the project has those. The
        source's own names for them do too, and other keywords are ignored, so `decide_one(**row)` takes a whole row.
        `salt`, `unknown_group` and `allow_trivial` are as for `decide`.
        """
        policy = self._apply.unknown_group
        if unknown_group is not None:
            policy = override_settings(self._apply, {"unknown_group": unknown_group}).unknown_group
        return self._row_decider.decide(row, self._choose_salt(salt, allow_trivial), policy)

    def _choose_salt(self, given: str | None, allow_trivial: bool) -> str:
        """Return the salt to decide with, once it is certain that this predictor may decide with it."""
        if self._salt:  # a version in force was allowed when it was promoted
            if given not in (None, self._salt.text):
                message = "That is not the store's salt, so it would draw other coins than `apply` does."
                raise Refused("salt_changed", message, "Leave salt out.")
            return self._salt.text
        if not (given and isinstance(given, str)):
            remedy = "Pass a secret text, and the same one every time."
            raise Refused("bad_arguments", "The salt is empty, or is not text.", remedy)
        refuse_unless_text(given, "The salt")
        self._version.refuse_trivial(allow_trivial, "allow_trivial=True")
        return given

    @cached_property
    def _row_decider(self) -> RowDecider:
        return RowDecider(self._version, self._scores)

    def _repr_html_(self) -> str:
        from fairops.api.notebook.predictor_page import show_predictor  # only a notebook needs the pages

        return show_predictor(self.describe())

    def __repr__(self) -> str:
        return (
            f"<Predictor {self._version.settings.criterion}: {len(self._version.evidence.groups)} groups, "
            f"loss {self.expected_loss:.4g}, {format_percent(self.randomized_share)} randomized>"
        )


def fit(
    frame: object,
    *,
    label: str,
    groups: str | Sequence[str],
    score: str | None = None,
    prediction: str | None = None,
    weight: str | None = None,
    weight_is: Literal["sampling", "count"] = "sampling",
    person: str | None = None,
    model: str | None = None,
    higher_is_better: bool = True,
    favorable: ColumnValue | Sequence[ColumnValue] | None = None,
    unfavorable: ColumnValue | Sequence[ColumnValue] | None = None,
    accepted: ColumnValue | Sequence[ColumnValue] | None = None,
    declined: ColumnValue | Sequence[ColumnValue] | None = None,
    observed_for: Literal["everyone", "accepted"] = "everyone",
    missing: str | None = None,
    unknown: Sequence[ColumnValue] | None = None,
    merge: Merges | None = None,
    pool_under: int = 0,
    declared: Mapping[str, Sequence[ColumnValue]] | None = None,
    probabilities: Mapping[str, Mapping[str, str]] | None = None,
    place: str | None = None,
    reported: Mapping[str, str] | None = None,
    criterion: CriterionName | None = None,
    tolerance: float | None = None,
    false_positive_cost: float | None = None,
    false_negative_cost: float | None = None,
    group_blind: bool | None = None,
    randomize: bool | None = None,
    max_selection_rate: float | None = None,
    min_selection_rate: float | None = None,
    min_impact_ratio: float | None = None,
    reference: Mapping[str, ColumnValue] | Sequence[str] | None = None,
    min_tpr: float | None = None,
    explore_share: float | None = None,
    epsilon: float | None = None,
    score_bins: Sequence[float] | None = None,
) -> Predictor:
    """Return the best rule under a fairness criterion, fitted on a polars, pandas or Arrow table.

    `label`, `groups`, `score`, `prediction`, `weight`, `person` and `model` name its columns. Every keyword means what
    the key of that name does in fairops.toml (docs/configuration.md): `unknown` is the one of [groups], and those from
    `criterion` on are the keys of [fit], with their defaults there. Nothing is stored.
    """
    settings = {
        "criterion": criterion,
        "tolerance": tolerance,
        "false_positive_cost": false_positive_cost,
        "false_negative_cost": false_negative_cost,
        "group_blind": group_blind,
        "randomize": randomize,
        "max_selection_rate": max_selection_rate,
        "min_selection_rate": min_selection_rate,
        "min_impact_ratio": min_impact_ratio,
        "reference": reference,
        "min_tpr": min_tpr,
        "explore_share": explore_share,
        "epsilon": epsilon,
        "score_bins": score_bins,
    }
    columns = [groups] if isinstance(groups, str) else list(groups)
    config = _build_config(
        {
            "score": score,
            "prediction": prediction,
            "groups": columns,
            "weight": weight,
            "weight_is": weight_is,
            "person": person,
            "model": model,
            "higher_is_better": higher_is_better,
            "accepted": accepted,
            "declined": declined,
        },
        groups={
            "missing": missing,
            "unknown": unknown,
            "merge": merge or {},
            "pool_under": pool_under,
            "declared": declared or {},
            "probabilities": probabilities or {},
            "place": place,
            "reported": reported or {},
        },
        outcomes={"label": label, "favorable": favorable, "unfavorable": unfavorable, "observed_for": observed_for},
        fit={key: value for key, value in settings.items() if value is not None},
    )
    stated = [name for name in columns if name not in config.groups.probabilities]
    named = [label, score, prediction, weight, person, model, *stated, *config.groups.proxy_columns]
    return Predictor(fit_table(config, as_polars(frame, named)))


def _recall_scores(version: Version) -> Scores:
    """Return the settings of [scores] that a version remembers."""
    model = version.data.model_column if version.data.model else None
    return Scores(source=TABLE, model=model, **version.meaning.model_dump(include=_SCORE_KEYS))


def _build_config(scores: Mapping[str, object], **sections: Mapping[str, object]) -> Config:
    """Return a validated configuration with these sections, whose source is the table in memory."""
    return validate_settings(Config, {"name": "fairops", "scores": {**scores, "source": TABLE}, **sections})


def _convert_back(frame: Frame, decided: pl.DataFrame) -> Frame:
    """Return the decisions as the same kind of table as `frame`, and for pandas, with its index."""
    kind = detect_kind(frame)
    converted = convert_to_kind(decided, kind)
    return cast(Frame, converted.set_axis(cast(Any, frame).index) if kind == "pandas" else converted)
