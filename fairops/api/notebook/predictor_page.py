"""Shows a `Predictor` in a notebook. It has no counts, so this draws only what its version holds."""

from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template

from fairops import wording
from fairops.api.notebook.inline import embed_page
from fairops.api.notebook.keywords import name_keywords
from fairops.core.fit.version_evidence import TRIVIAL_WORDS
from fairops.core.groups import format_group
from fairops.criteria import CRITERIA, RATES
from fairops.results.versions import VersionInfo

_MOST_GROUPS = 200
_LIMITS = ("max_selection_rate", "min_selection_rate", "min_impact_ratio", "min_tpr", "explore_share", "epsilon")

Stretch = tuple[float, float, float]  # a start and a width along the scores, out of 100, and a probability


def show_predictor(version: VersionInfo) -> str:
    """Return a version's rule and evidence as HTML for a notebook's cell."""
    settings, meaning = version["settings"], version["meaning"]
    criterion = CRITERIA[settings["criterion"]]
    notes = version["notes"]
    if not version["version"]:  # it was fitted by keywords, and is in no store
        notes = [name_keywords(note, meaning["groups"]) for note in notes]
    page = _load_template().render(
        version=version,
        criterion=criterion,
        rates=RATES,
        limits={name: value for name, value in settings.items() if name in _LIMITS and value},
        trivial=TRIVIAL_WORDS[version["trivial"]] if version["trivial"] else None,
        people=sum(group["people"] for group in version["groups"]),
        rows=list(zip(version["groups"][:_MOST_GROUPS], _place_bands(version), strict=False)),
        notes=notes,
        format_group=format_group,
        wording=wording,
    )
    return embed_page(page, f"{criterion.title}: the rule and its evidence")


def _place_bands(version: VersionInfo) -> list[list[Stretch]]:
    """Return where each group's bands lie on one scale of scores, which reaches a little past every cut-off."""
    cutoffs = [step["threshold"] for group in version["groups"] for step in group["steps"]]
    low, high = min(cutoffs, default=0.0), max(cutoffs, default=0.0)
    worst, best = (0.0, 100.0) if version["meaning"]["higher_is_better"] else (100.0, 0.0)

    def place(score: float | None, open_end: float) -> float:
        if score is None:
            return open_end
        # In halves, since the distance between two floats can overflow.
        return 15 + 70 * (score / 2 - low / 2) / (high / 2 - low / 2) if high / 2 > low / 2 else 50.0

    placed = []
    for group in version["groups"]:
        ends = [(place(band["threshold"], worst), place(band["until"], best)) for band in group["bands"]]
        chances = [band["probability"] for band in group["bands"]]
        placed.append([(min(a, b), abs(b - a), chance) for (a, b), chance in zip(ends, chances, strict=True)])
    return placed


@cache
def _load_template() -> Template:
    loader = FileSystemLoader(Path(__file__).parent)
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined).get_template("predictor.html")
