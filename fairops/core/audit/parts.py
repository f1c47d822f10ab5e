"""Tables on parts of an audit: its segments, stages, cut-offs and months."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairops.core.audit.calibration import ScoreScale
from fairops.core.audit.disclosure import count_people_behind_decisions, count_people_behind_outcomes, is_large
from fairops.core.audit.sample import Breakdown, LabelStatus, Sample
from fairops.core.audit.tables import RatioSettings, build_table
from fairops.core.counts import FAVORABLE, UNFAVORABLE, UNLABELLED, Floats, Levels, Mask
from fairops.results.audit import AuditTable, FigureKind
from fairops.results.common import Group

_NO_LEVELS = Levels.of([], [], [])
_SLIGHT_SHARE = 0.05  # of a row's people, who may be missing from its figures without making them misleading


@dataclass(frozen=True)
class PartScores:
    """The scores of each part and cell, in the audit's coarse bands."""

    bands: Floats  # people by part, cell, band and label
    predicted: Floats  # by part, cell and band
    above_median: Floats  # by part and cell


@dataclass(frozen=True)
class PartCounts:
    """People by part, cell, label and decision. A cell is one combination of protected values."""

    people: Floats
    clustered: Floats  # the same, with each row weighted once more by its person's whole weight
    scores: PartScores | None = None

    def __len__(self) -> int:
        return len(self.people)


@dataclass(frozen=True)
class Visible:
    """The cells whose decisions an edition may use, and those of them whose outcomes it may use."""

    decisions: Mask
    outcomes: Mask

    @classmethod
    def from_withheld(cls, withheld: Sequence[Sequence[FigureKind]]) -> "Visible":
        """Return the cells of which the audit's own tables withhold nothing of each kind."""
        decisions = np.array(["decisions" not in kinds for kinds in withheld])
        return cls(decisions, decisions & np.array(["outcomes" not in kinds for kinds in withheld]))

    @property
    def is_everything(self) -> bool:
        return bool(self.outcomes.all())

    def restrict(self, parts: PartCounts, least_design_effect: float = 0.0) -> "Visible":
        """Return those of the cells that have enough people, or none, in every one of these parts.

        A cell is shown in all parts or in none, since its total less the parts that are shown would give away the rest.
        """
        people = parts.people
        ratios = np.divide(parts.clustered, people, out=np.zeros(people.shape), where=people > 0)
        effects = np.maximum(ratios.max(axis=(2, 3), initial=0.0), least_design_effect)
        decisions, outcomes = self.decisions.copy(), self.outcomes.copy()
        for part, cell in np.argwhere(effects > 0):
            if decisions[cell]:
                independent = people[part, cell] / effects[part, cell]
                decisions[cell] = is_large(count_people_behind_decisions(independent))
                outcomes[cell] &= decisions[cell] and is_large(count_people_behind_outcomes(independent))
        return Visible(decisions, outcomes)

    def list_members(self, breakdown: Breakdown, sizes: Floats) -> list[list[int]]:
        """Return the visible cells of each of a table's rows, and none for a row that they do not nearly make up.

        `sizes` has the people of each cell.
        """
        members = []
        for cells in breakdown.members:
            shown = [cell for cell in cells if self.decisions[cell]]
            members.append(shown if sizes[shown].sum() >= (1 - _SLIGHT_SHARE) * sizes[cells].sum() else [])
        return members


@dataclass(frozen=True)
class PartTableBuilder:
    """Builds the tables of each part, by the same protected columns as the audit's own."""

    breakdowns: Sequence[Breakdown]
    sizes: Floats  # the people of each cell in the whole audit
    label_status: LabelStatus
    ratio_settings: RatioSettings
    references: Sequence[Group | None]  # of the audit's own tables

    def build(self, parts: PartCounts, visible: Visible, scale: ScoreScale | None = None) -> list[list[AuditTable]]:
        """Return the tables of each part. They list only the groups that have visible people in that part."""
        tables: list[list[AuditTable]] = [[] for _ in range(len(parts))]
        for breakdown, reference in zip(self.breakdowns, self.references, strict=True):
            members = visible.list_members(breakdown, self.sizes)
            is_withheld = reference is not None and not members[breakdown.groups.index(reference)]
            settings = replace(self.ratio_settings, reference_is_withheld=is_withheld)
            in_no_row = visible.decisions.copy()
            in_no_row[[cell for cells in breakdown.members for cell in cells]] = False
            for part, own in enumerate(tables):
                unknown = float(parts.people[part, in_no_row].sum())
                of_part = _build_breakdown(breakdown, members, parts, part, visible, unknown)
                own_scale = (
                    replace(scale, everyone=parts.scores.bands[part].sum(axis=0)) if scale and parts.scores else None
                )
                own.append(build_table(of_part, own_scale, self.label_status, settings, with_bands=False))
        return tables


def _build_breakdown(
    whole: Breakdown, members: list[list[int]], parts: PartCounts, part: int, visible: Visible, unknown: float
) -> Breakdown:
    """Return one part's people in the rows of one of the audit's tables."""
    has_people = parts.people[part].any(axis=(1, 2))
    rows = [row for row, cells in enumerate(members) if has_people[cells].any()]
    samples = [_add_up_cells(parts, part, members[row]) for row in rows]
    withheld: list[list[FigureKind]] = [[] if visible.outcomes[members[row]].all() else ["outcomes"] for row in rows]
    return Breakdown(
        by=whole.by,
        groups=[whole.groups[row] for row in rows],
        samples=samples,
        members=[members[row] for row in rows],
        sizes=[sample.people for sample in samples],
        withheld=withheld,
        unknown=unknown,
        left_out=[0.0 for _ in rows],
    ).without_withheld()


def _add_up_cells(parts: PartCounts, part: int, cells: list[int]) -> Sample:
    people, clustered = parts.people[part, cells].sum(axis=0), parts.clustered[part, cells].sum(axis=0)
    cluster_sums = np.column_stack([people.ravel(), clustered.ravel()])
    if parts.scores is None:
        return Sample(people, np.zeros((1, 4)), np.zeros(1), 0.0, _NO_LEVELS, cluster_sums)
    bands = parts.scores.bands[part, cells].sum(axis=0)
    # Each band stands for one score, so the AUC counts people of one band as ties.
    levels = Levels.of(
        np.arange(len(bands)), bands[:, FAVORABLE], bands[:, UNFAVORABLE], bands[:, UNLABELLED:].sum(axis=1)
    )
    predicted, above_median = parts.scores.predicted[part, cells], parts.scores.above_median[part, cells]
    return Sample(people, bands, predicted.sum(axis=0), float(above_median.sum()), levels, cluster_sums)
