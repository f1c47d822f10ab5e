"""Finding the group that `fit.reference` names, against which impact ratios are taken."""

from fairops.config.settings import FitSettings
from fairops.core.groups import Grouping, fold
from fairops.errors import Refused
from fairops.wording import list_briefly

_MOST_CHOICES_LISTED = 30


def find_reference(settings: FitSettings, grouping: Grouping) -> int | None:
    """Return the index of the reference group, or None if none is set. Refuse a reference that is not one group.

    It may be given as {"race": "White"}, "race=White" or plain "White", and for several columns as a list of those.
    """
    given = settings.reference
    if not given:
        return None
    if isinstance(given, dict):
        texts = [f"{column}={value}" for column, value in given.items()]
    else:
        texts = [given] if isinstance(given, str) else given
    known = sorted({pair for group in grouping.groups for pair in group.items()})
    chosen: dict[str, str] = {}
    for text in texts:
        column, _, value = text.partition("=")
        found = [pair for pair in known if (fold(pair[0]), fold(pair[1])) == (fold(column), fold(value))]
        found = found or [pair for pair in known if fold(pair[1]) == fold(text)]
        if len(found) != 1 or found[0][0] in chosen:
            raise _build_reference_error(texts, grouping)
        chosen.update(found)
    if chosen not in grouping.groups:
        raise _build_reference_error(texts, grouping)
    return grouping.groups.index(chosen)


def _build_reference_error(texts: list[str], grouping: Grouping) -> Refused:
    choices = (" with ".join(map("=".join, group.items())) for group in grouping.groups)
    what = "one of" if len(grouping.columns) == 1 else "a value for each protected column, as in one of"
    return Refused(
        "bad_reference",
        f"The reference {' with '.join(map(repr, texts))} does not name one group of this fit.",
        f"Set fit.reference or --reference to {what}: {list_briefly(choices, _MOST_CHOICES_LISTED)}.",
    )
