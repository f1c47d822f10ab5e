"""What `fairops.audit`, `compare` and `alternatives` return: tables of the user's own kind, and the page."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Generic, Literal, TypeVar, cast

import polars as pl

from fairops.api.notebook.inline import embed_page
from fairops.api.notebook.keywords import name_calls
from fairops.api.tables import TableKind, convert_to_kind
from fairops.config.settings import Config
from fairops.core.counts import Counts
from fairops.errors import Refused
from fairops.jobs.alternatives.folder import build_table_sheets
from fairops.report.pages.alternatives_page import render_alternatives_page
from fairops.report.pages.audit_page import render_audit_page
from fairops.report.pages.comparison_page import render_comparison_page
from fairops.report.sheets import Sheet, SheetRow, build_audit_sheets, flatten_row, summarize_rule
from fairops.report.terms import Terms, format_loss
from fairops.results.alternatives import Alternatives, Candidate, Verdict
from fairops.results.audit import Audit, DecisionRates
from fairops.results.versions import CompareResult
from fairops.wording import format_ratio, make_printable

Frame = TypeVar("Frame")

# A notebook shows only the first few columns of a wide table.
_FIRST_RATES = ("count", "selected", "selection_rate", "impact_ratio", "below_four_fifths", "tpr", "fpr", "precision")


class Report(ABC, Generic[Frame]):
    """A result that shows its page in a notebook, and its findings as plain text elsewhere."""

    def __init__(self, kind: TableKind, group_columns: Sequence[str]) -> None:
        self._kind = kind
        self._group_columns = group_columns

    def to_html(self) -> str:
        """Return the page that the command writes, with nothing withheld."""
        return name_calls(self._render_page())

    @abstractmethod
    def _render_page(self) -> str:
        """Return the command's page as it is."""

    @abstractmethod
    def _summarize(self) -> list[str]:
        """Return the lines that stand for the page where HTML cannot be shown. The first is the title."""

    def _repr_html_(self) -> str:
        return embed_page(self.to_html(), self._summarize()[0])

    def __repr__(self) -> str:
        return make_printable("\n- ".join(self._summarize()))

    def _build_table(self, sheet: Sheet, first: Sequence[str] = ()) -> Frame:
        """Return a sheet as the user's kind of table. The columns in `first` follow those that name the group."""
        rows = [dict(flatten_row(row, self._group_columns)) for row in sheet]
        names = list(dict.fromkeys(name for row in rows for name in row))
        # A protected column has its own name, unless a figure has that name too.
        groups = {f"group.{column}": column for column in self._group_columns if column not in names}
        if first and rows:
            leading = max((at + 1 for at, name in enumerate(names) if name.startswith("group.")), default=0)
            names = list(dict.fromkeys([*names[:leading], *first, *names[leading:]]))
        columns = [_build_column(groups.get(name, name), [row.get(name) for row in rows]) for name in names]
        return cast(Frame, convert_to_kind(pl.DataFrame(columns), self._kind))


class AuditReport(Report[Frame]):
    """An audit of a table. Each of its tables has the rows of that CSV file in an audit's folder, and may be empty."""

    def __init__(
        self, kind: TableKind, groups: Sequence[str], result: Audit, counts: Sequence[Counts], overall: DecisionRates
    ) -> None:
        super().__init__(kind, groups)
        self._result = result
        self._counts = counts
        self._overall = overall

    @cached_property
    def rates(self) -> Frame:
        """A row for each group: its rates, impact ratio and tests. `by` says which protected columns make the group."""
        return self._build_table(self._sheets["rates"], _FIRST_RATES)

    @cached_property
    def gaps(self) -> Frame:
        """For each rate, the highest group's less the lowest's, with its interval."""
        return self._build_table(self._sheets["gaps"])

    @cached_property
    def overall(self) -> Frame:
        """One row with the rates of everyone together, including people who are in no group."""
        return self._build_table([_without(self._overall, "group")])

    @cached_property
    def calibration(self) -> Frame:
        """Each group's outcomes by band of score."""
        return self._build_table(self._sheets["calibration"])

    @cached_property
    def segments(self) -> Frame:
        """The rates within each value of `by`."""
        return self._build_table(self._sheets["segments"], _FIRST_RATES)

    @cached_property
    def stratified(self) -> Frame:
        """Each group against the reference group, over all the segments of `by`."""
        return self._build_table(self._sheets["stratified"])

    @cached_property
    def adjusted(self) -> Frame:
        """Each group against the reference group, among people with the same `controls`."""
        return self._build_table(self._sheets["adjusted"])

    @cached_property
    def amounts(self) -> Frame:
        """Each group's mean of each of the `amounts`, and its difference from the reference group's."""
        return self._build_table(self._sheets["amounts"])

    @cached_property
    def stages(self) -> Frame:
        """The rates at each of the `stages`, among those who passed the one before."""
        return self._build_table(self._sheets["stages"], _FIRST_RATES)

    @cached_property
    def thresholds(self) -> Frame:
        """The rates at each cut-off, if `threshold` lists several."""
        return self._build_table(self._sheets["thresholds"], _FIRST_RATES)

    @cached_property
    def months(self) -> Frame:
        """The rates in each month, if `date` spans several."""
        return self._build_table(self._sheets["months"], _FIRST_RATES)

    def by_month(self, table: Literal["stratified", "adjusted", "amounts", "stages"]) -> Frame:
        """Return the table of that name with its rows for each month, if `date` spans several."""
        if table not in (names := ("stratified", "adjusted", "amounts", "stages")):
            raise Refused(
                "bad_arguments", f"There is no table {table!r} by month.", f"Name one of: {', '.join(names)}."
            )
        return self._build_table(self._sheets.get(f"{table}_by_month", []))

    @property
    def answer(self) -> str:
        """What the audit concludes, in one sentence."""
        return self._result["answer"]["text"]

    @property
    def findings(self) -> list[str]:
        """The findings behind the answer, in sentences."""
        return [finding["text"] for finding in self._result["findings"]]

    @property
    def notes(self) -> list[str]:
        """What a reader must know about the figures, beyond the `findings`, which say who was left out."""
        return list(self._result["notes"])

    def describe(self) -> Audit:
        """Return every figure, as `fairops audit --json` prints them, but with no `comparison` and no folder."""
        return deepcopy(self._result)

    def _render_page(self) -> str:
        return render_audit_page(self._result, self._counts, {})

    @cached_property
    def _sheets(self) -> dict[str, Sheet]:
        return build_audit_sheets(self._result)

    def _summarize(self) -> list[str]:
        return [self.answer, self._result["subject"]["description"], *self.findings, *self.notes]


class ComparisonReport(Report[Frame]):
    """The best rule under each fairness criterion, on the people of a table."""

    def __init__(self, kind: TableKind, config: Config, result: CompareResult, counts: Counts) -> None:
        super().__init__(kind, counts.grouping.columns)
        self._config = config
        self._result = result
        self._counts = counts

    @cached_property
    def criteria(self) -> Frame:
        """A row for each criterion: its loss, selection rate and gaps. One that has no rule says why in `refused`."""
        return self._build_table(
            [
                {"name": None, **summarize_rule(rule), "refused": rule.get("refused")}
                for rule in self._result["criteria"]
            ]
        )

    @cached_property
    def frontier(self) -> Frame:
        """The same for one criterion, with a row for each tolerance."""
        return self._build_table(
            [{**summarize_rule(rule), "refused": rule.get("refused")} for rule in self._result["frontier"]]
        )

    @cached_property
    def rates(self) -> Frame:
        """A row for each criterion and group: the rates that the group would have."""
        return self._build_table(
            [
                {"name": rule["name"], **_without(group, "steps", "otherwise")}
                for rule in self._result["criteria"]
                if "refused" not in rule
                for group in rule["groups"]
            ]
        )

    @property
    def notes(self) -> list[str]:
        """What a reader must know about the figures."""
        return list(self._result["notes"])

    def describe(self) -> CompareResult:
        """Return every figure and rule, as `fairops compare --json` prints them."""
        return deepcopy(self._result)

    def _render_page(self) -> str:
        return render_comparison_page(
            self._config.name, self._result, self._counts, cost_unit=self._config.report.cost_unit
        )

    def _summarize(self) -> list[str]:
        settings = self._result["settings"]
        unit = Terms.of_config(self._config).name_loss_unit(
            settings["false_positive_cost"], settings["false_negative_cost"]
        )
        rules = [
            f"{rule['name']}: {rule['refused']}"
            if "refused" in rule
            else f"{rule['name']}: {format_loss(rule['expected_loss'])} {unit}, "
            f"lowest impact ratio {format_ratio(rule['impact_ratio'])}"
            for rule in self._result["criteria"]
        ]
        return ["Comparison. The least loss per person under each criterion.", *rules, *self.notes]


class AlternativesReport(Report[Frame]):
    """A search of a table's candidate scores for a less discriminatory rule than the one in use."""

    def __init__(self, kind: TableKind, groups: Sequence[str], result: Alternatives) -> None:
        super().__init__(kind, groups)
        self._result = result

    @cached_property
    def candidates(self) -> Frame:
        """A row for the rule in use, and one for each candidate at the same selection rate."""
        return self._build_table(self._sheets["tables/candidates"])

    @cached_property
    def rates(self) -> Frame:
        """A row for each of those rules and each group."""
        return self._build_table(self._sheets["tables/groups"])

    @cached_property
    def frontier(self) -> Frame:
        """The cut-offs that no other beats on both loss and disparity."""
        return self._build_table(self._sheets["tables/frontier"])

    @property
    def verdict(self) -> Verdict:
        """One of "recommended", "none_found" and "not_measurable"."""
        return self._result["verdict"]

    @property
    def recommended(self) -> Candidate | None:
        """The candidate that passed the test on held-out people, with its `score` and `threshold`, if one did."""
        return deepcopy(self._result["recommended"])

    @property
    def findings(self) -> list[str]:
        """What the search concludes, in sentences."""
        return [finding["text"] for finding in self._result["findings"]]

    @property
    def notes(self) -> list[str]:
        """What a reader must know about the figures, such as who was left out."""
        return list(self._result["notes"])

    def describe(self) -> Alternatives:
        """Return every figure, as `fairops alternatives --json` prints them, but with no folder."""
        return deepcopy(self._result)

    def _render_page(self) -> str:
        return render_alternatives_page(self._result)

    @cached_property
    def _sheets(self) -> dict[str, Sheet]:
        return build_table_sheets(self._result)

    def _summarize(self) -> list[str]:
        return [f"Alternatives to {self._result['baseline']['description']}.", *self.findings, *self.notes]


def _without(row: Mapping[str, object], *keys: str) -> SheetRow:
    return {key: value for key, value in row.items() if key not in keys}


def _build_column(name: str, values: list[object]) -> pl.Series:
    """Return a column of figures. One that mixes whole numbers and fractions, or has no value at all, is of floats."""
    kinds = {type(value) for value in values if value is not None}
    is_float = not kinds or any(issubclass(kind, float) for kind in kinds)
    return pl.Series(name, values, pl.Float64 if is_float else None)
