"""Rename: let a store follow its project to a new name."""

from fairops.errors import Refused
from fairops.jobs.context import Context, who
from fairops.results.setup import RenameResult
from fairops.store.entries import Renamed
from fairops.wording import list_briefly


def rename(context: Context, former: str, by: str | None = None) -> RenameResult:
    """`former` must be the store's owner, or for its owner, the name that one of its versions was fitted under."""
    name = context.config.name
    store = context.open_store_of_any_project()
    owner, state = store.owner(), store.state
    known = {store.version(number).name for number in state.versions} if owner == name else {owner}
    if former == name or former not in known | (state.former_names if owner == name else set()):
        names = list_briefly(map(repr, known - {name, None})) or "no other name"
        raise Refused(
            "bad_arguments",
            f"The store has never gone by {former!r}, or does so still. It knows {names}.",
            "Put the new name in the configuration, and give the old one with --from.",
        )
    changed = owner != name or former not in state.former_names
    if changed:
        store.log.add(Renamed(former=former, by=who(by)))
    return {"name": name, "former": former, "changed": changed}
