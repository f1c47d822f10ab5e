"""Finding the group that `fit.reference` names, against which impact ratios are taken."""

from fairops.config.settings import FitSettings
from fairops.core.groups import Grouping, find_named_values
from fairops.errors import Refused
from fairops.wording import list_briefly

_MOST_CHOICES_LISTED = 30


def find_reference(settings: FitSettings, grouping: Grouping) -> int | None:
    """Return the index of the reference group, or None if none is set. Refuse a reference that is not one group."""
    if not settings.reference:
        return None
    known = sorted({pair for group in grouping.groups for pair in group.items()})
    chosen = find_named_values(settings.reference, known, lambda text: _build_reference_error([text], grouping))
    if chosen not in grouping.groups:
        raise _build_reference_error(list(map("=".join, chosen.items())), grouping)
    return grouping.groups.index(chosen)


def _build_reference_error(texts: list[str], grouping: Grouping) -> Refused:
    choices = (" with ".join(map("=".join, group.items())) for group in grouping.groups)
    what = "one of" if len(grouping.columns) == 1 else "a value for each protected column, as in one of"
    return Refused(
        "bad_reference",
        f"The reference {' with '.join(map(repr, texts))} does not name one group of this fit.",
        f"Set fit.reference or --reference to {what}: {list_briefly(choices, _MOST_CHOICES_LISTED)}.",
    )
