"""A version as it is stored, and the checks that it suits the data that it is asked to decide."""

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
        """Return these settings as a configuration has them."""
        keys = {"score", "prediction", "higher_is_better", "groups"}
        if not config.scores.decision:  # otherwise these list the values of that column, and not of the prediction
            keys |= {"accepted", "declined", "undecided"}
        groups = config.groups.model_dump(include={"missing", "merge", "unknown"})
        return cls(**config.scores.model_dump(include=keys), **groups)


class FitData(Value):
    """A description of the data that a fit counted. A private fit leaves out all that was read from the data."""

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
    clustering: list[float] | None = None  # each group's design effect: people counted per independent one
    weighted: bool = False
    binned: bool = False
    epsilon: float | None = None
    maturity_unknown: bool = False
    estimated: tuple[str, ...] = ()  # where groups are known only as probabilities, sentences on what that assumes
    read: tuple[SourceRead, ...] = ()


class Version(Value):
    """An immutable predictor, with its settings, a description of its data, and its evidence."""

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
        """A value that is equal for versions that read the same score."""
        return self.meaning.score, self.meaning.prediction, self.meaning.higher_is_better, self.data.model

    def without_figures_of(self, groups: Collection[int]) -> "Version":
        """Return a copy with the same rule, and no figures on these groups, whose people are to be forgotten."""
        if not groups:
            return self
        evidence = self.evidence.without_figures_of(groups, CRITERIA[self.settings.criterion].equalizes)
        note = f"Figures on groups of under {LEAST_CELL} were removed by a purge or an erasure, and totals are rounded."
        return self.but(evidence=evidence, notes=[*self.notes, note])

    def refuse_other_model(self, models: Collection[str], source: str, setting: str) -> None:
        """Refuse scores from any upstream model but the one that this version was fitted on.

        `models` are those that the scores come from, with the empty text where that is not said.
        """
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
        """Refuse a rule that ignores the score, unless that is allowed. `override` names the flag that allows it."""
        if (trivial := self.evidence.trivial) and not allowed:
            raise Refused(
                "trivial_rule",
                f"Version {self.version} {TRIVIAL_WORDS[trivial]}.",
                f"Its notes say why. To use it all the same, pass {override}.",
            )

    def refuse_other_meaning(self, config: Config) -> None:
        """Refuse a configuration in which a score or a group means something else than it did in the fit."""
        if config.groups.probabilities and not self.predictor.group_blind:
            raise Refused(
                "estimated_group",
                f"Version {self.version} decides by group, and groups.probabilities says that "
                f"{list_briefly(config.groups.probabilities)} is only estimated. No decision may depend on that.",
                "Fit and promote a version with --group-blind, or take groups.probabilities out.",
            )
        configured = Meaning.of(config).as_dict()
        for key, fitted in self.meaning.as_dict().items():
            if fold(fitted) != fold(configured[key]) and fitted != configured[key]:
                section = "groups" if key in ("missing", "merge", "unknown") else "scores"
                raise Refused(
                    "meaning_changed",
                    f"Version {self.version} was fitted with {section}.{key} = {fitted!r}, "
                    f"but the configuration says {configured[key]!r}.",
                    "Restore the setting, or fit and promote a version under the new one.",
                )
