"""The `rename` job: lets a store follow its project to a new name."""

from fairops.errors import Refused
from fairops.jobs.context import Context, identify_user
from fairops.results.setup import RenameResult
from fairops.store.entries import Renamed
from fairops.wording import list_briefly


def rename(context: Context, former: str, by: str | None = None) -> RenameResult:
    """Log that the project in the configuration used to be called `former`.

    `former` must be the name of the store's owner. If this project owns the store already, it must be a name that one
    of its versions was fitted under, or one that an earlier renaming has logged.
    """
    name = context.config.name
    store = context.open_store_of_any_project()
    owner, state = store.find_owner(), store.state
    if owner == name:
        known = {store.load_version(number).name for number in state.versions}
        is_known = former in known or former in state.former_names
    else:
        known = set() if owner is None else {owner}
        is_known = former == owner
    if former == name or not is_known:
        names = list_briefly(map(repr, known - {name})) or "no other name"
        raise Refused(
            "bad_arguments",
            f"The store has never gone by {former!r}, or does so still. It knows {names}.",
            "Put the new name in the configuration, and give the old one with --from.",
        )
    changed = owner != name or former not in state.former_names
    if changed:
        store.log.add(Renamed(former=former, by=identify_user(by)))
    return {"name": name, "former": former, "changed": changed}
