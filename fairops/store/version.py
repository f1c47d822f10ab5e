"""A version: an immutable predictor with its settings, data and evidence."""

import datetime as dt
from collections.abc import Collection
from typing import Literal

from fairops.config.settings import ColumnValue, ColumnValues, Config, FitSettings, Merges
from fairops.core.fit.version_evidence import TRIVIAL_WORDS, Evidence
from fairops.core.groups import fold
from fairops.core.predictor import DerivedPredictor
from fairops.criteria import CRITERIA
from fairops.errors import Refused
from fairops.limits import LEAST_CELL
from fairops.provenance import SourceRead
from fairops.store.log import FORMAT
from fairops.values import Value
from fairops.wording import list_briefly


class Meaning(Value):
    """The settings that say what a score and a group are."""

    score: str | None
    prediction: str | None
    higher_is_better: bool
    groups: list[str]
    missing: str | None
    merge: Merges
    unknown: list[ColumnValue] | None = None
    # The values of a prediction that is written in words.
    accepted: ColumnValues | None = None
    declined: ColumnValues | None = None
    undecided: ColumnValues | None = None

    @classmethod
    def of(cls, config: Config) -> "Meaning":
        keys = {"score", "prediction", "higher_is_better", "groups"}
        keys |= set() if config.scores.decision else {"accepted", "declined", "undecided"}
        groups = config.groups.model_dump(include={"missing", "merge", "unknown"})
        return cls(**config.scores.model_dump(include=keys), **groups)


class FitData(Value):
    """Where counts came from. A private fit leaves out all that was read from the data."""

    source: str
    label: str
    favorable: ColumnValues | None
    observed_for: Literal["everyone", "accepted"]
    model: str | None = None
    model_column: str | None = None
    first_date: dt.date | None = None
    last_date: dt.date | None = None
    rows: int | None = None
    left_out: dict[str, int]
    clustering: list[float] | None = None  # by group: counted people for each independent one
    weighted: bool = False
    binned: bool = False
    epsilon: float | None = None
    maturity_unknown: bool = False
    read: tuple[SourceRead, ...] = ()


class Version(Value):
    format: int = FORMAT
    version: int
    name: str
    created_at: dt.datetime
    code_version: str
    settings: FitSettings
    meaning: Meaning
    data: FitData
    counts_digest: str
    notes: list[str]
    predictor: DerivedPredictor
    evidence: Evidence

    @property
    def scale(self) -> tuple[object, ...]:
        """Equal for versions that read the same score."""
        return self.meaning.score, self.meaning.prediction, self.meaning.higher_is_better, self.data.model

    def without_figures_of(self, groups: Collection[int]) -> "Version":
        """Return it with its rule as it is, and no figure of these groups, whose people are to be forgotten."""
        if not groups:
            return self
        evidence = self.evidence.without_figures_of(groups, CRITERIA[self.settings.criterion].equalizes)
        note = f"Figures on groups of under {LEAST_CELL} were removed by a purge or an erasure, and totals are rounded."
        return self.but(evidence=evidence, notes=[*self.notes, note])

    def refuse_other_model(self, models: Collection[str], source: str, setting: str) -> None:
        """`models` are those that the scores come from, with the empty text where that is not said."""
        expected = self.data.model or ""
        if set(models) <= {expected}:
            return
        if set(models) == {""}:
            message = f"Version {self.version} is bound to the upstream model {expected!r}, and {source} names none."
            raise Refused(
                "other_model", message, f"Name the column of models with {setting}, so that it can be checked."
            )
        raise Refused(
            "other_model",
            f"{source} has scores from model {list_briefly(map(repr, sorted(set(models) - {expected})))}, "
            f"but version {self.version} was fitted {f'on {expected!r}' if expected else 'without scores.model'}.",
            "Nothing was decided. Fit and promote a version on that model's scores, or rescore the batch.",
        )

    def refuse_trivial(self, allowed: bool, override: str) -> None:
        if (trivial := self.evidence.trivial) and not allowed:
            raise Refused(
                "trivial_rule",
                f"Version {self.version} {TRIVIAL_WORDS[trivial]}.",
                f"Its notes say why. To use it all the same, pass {override}.",
            )

    def refuse_other_meaning(self, config: Config) -> None:
        now = Meaning.of(config).as_dict()
        for key, frozen in self.meaning.as_dict().items():
            if fold(frozen) != fold(now[key]) and frozen != now[key]:
                section = "groups" if key in ("missing", "merge", "unknown") else "scores"
                raise Refused(
                    "meaning_changed",
                    f"Version {self.version} was fitted with {section}.{key} = {frozen!r}, "
                    f"but the configuration says {now[key]!r}.",
                    "Restore the setting, or fit and promote a version under the new one.",
                )
