"""Fitting and deciding on a polars, pandas or Arrow table, with no store."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeVar, cast

import polars as pl

from fairops.config.load import validate_settings
from fairops.config.settings import ApplySettings, ColumnValue, Config, Merges
from fairops.criteria import CriterionName
from fairops.errors import Refused, build_missing_extra_error
from fairops.jobs.in_memory import TABLE, decide_table, fit_table
from fairops.jobs.versions import describe_version
from fairops.results.common import ByRate
from fairops.results.versions import VersionGroup, VersionInfo
from fairops.store.salt import refuse_unless_text
from fairops.store.version import Version
from fairops.wording import format_percent

Frame = TypeVar("Frame")


class Predictor:
    """A rule for each group, and its evidence. `fairops.fit` makes one."""

    def __init__(self, version: Version) -> None:
        self._version = version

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

    def decide(
        self,
        frame: Frame,
        *,
        id: str,
        salt: str,
        person: str | None = None,
        model: str | None = None,
        unknown_group: Literal["hold", "fail", "group_blind"] = "hold",
        max_held_share: float = ApplySettings().max_held_share,
        allow_trivial: bool = False,
    ) -> Frame:
        """Return a decision for each row, in the same order and the same kind of table.

        Its columns are id, score, the protected columns, probability, coin, decision and held. `id`, `person` and
        `model` name columns of the frame. `salt` is the secret behind each person's coin, and must never change.
        `unknown_group` and `max_held_share` are the keys of [apply]. A rule that ignores the score needs
        `allow_trivial`.
        """
        if not (salt and isinstance(salt, str)):
            raise Refused(
                "bad_arguments",
                "The salt is empty, or is not text.",
                "Pass a secret text, and the same one every time.",
            )
        refuse_unless_text(salt, "The salt")
        self._version.refuse_trivial(allow_trivial, "allow_trivial=True")
        meaning, data = self._version.meaning, self._version.data
        if not model:
            model = data.model_column if data.model else None
        scores = meaning.model_dump(exclude={"missing", "merge", "unknown"}) | {
            "id": id,
            "person": person,
            "model": model,
        }
        config = _build_config(scores, apply={"unknown_group": unknown_group, "max_held_share": max_held_share})
        table = _as_polars(frame, [id, person, model, meaning.score, meaning.prediction, *meaning.groups])
        return _convert_back(frame, decide_table(config, table, self._version, salt))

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
        },
        outcomes={"label": label, "favorable": favorable, "unfavorable": unfavorable, "observed_for": observed_for},
        fit={key: value for key, value in settings.items() if value is not None},
    )
    return Predictor(fit_table(config, _as_polars(frame, [label, score, prediction, weight, person, model, *columns])))


def _build_config(scores: Mapping[str, object], **sections: Mapping[str, object]) -> Config:
    """Return a validated configuration with these sections, whose source is the table in memory."""
    return validate_settings(Config, {"name": "fairops", "scores": {**scores, "source": TABLE}, **sections})


def _detect_library(frame: object) -> str:
    """Return "polars", "pandas" or "pyarrow" for a table of that library, and refuse anything else."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(frame).__mro__}
    known = libraries & {"polars", "pandas", "pyarrow"}
    if known and hasattr(type(frame), "columns"):
        return known.pop()
    message = f"A {type(frame).__name__} is not a table."
    raise Refused("bad_arguments", message, "Pass a polars or pandas DataFrame, or an Arrow Table.")


def _as_polars(frame: Any, wanted: Sequence[str | None]) -> pl.DataFrame:
    """Return the wanted columns of a table as a polars DataFrame.

    Other columns are left alone where possible, since they may hold anything.
    """
    library = _detect_library(frame)
    names = [name for name in dict.fromkeys(wanted) if name]
    if library == "polars":
        has_all_columns = set(names) <= set(frame.collect_schema())
        return cast(pl.DataFrame, frame.lazy().select(names if has_all_columns else pl.all()).collect())
    if library == "pyarrow":
        return pl.DataFrame(frame.select(names) if set(names) <= set(frame.column_names) else frame)
    try:
        from fairops.warehouse.sources.pandas import from_pandas
    except ImportError:
        raise build_missing_extra_error("pandas", "Reading a pandas table") from None
    return from_pandas(frame, names, TABLE)


def _convert_back(frame: Frame, decided: pl.DataFrame) -> Frame:
    """Return the decisions as the same kind of table as `frame`, and for pandas, with its index."""
    library = _detect_library(frame)
    if library == "pyarrow":
        return cast(Frame, decided.to_arrow(compat_level=pl.CompatLevel.oldest()))
    if library == "pandas":
        # A plain object column would let a held row pass for False.
        return cast(Frame, decided.to_pandas().astype({"decision": "boolean"}).set_axis(cast(Any, frame).index))
    return cast(Frame, decided.lazy() if isinstance(frame, pl.LazyFrame) else decided)
