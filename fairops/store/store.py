"""Opens a project's store, and reads and writes the files that its log commits."""

import json
import re
import shlex
from hashlib import sha256
from pathlib import Path

from fairops.buckets import is_bucket
from fairops.config.secrets import expand_variables, mask_passwords
from fairops.config.settings import Config
from fairops.errors import Refused
from fairops.store.bucket import Bucket
from fairops.store.entries import Stored
from fairops.store.files import FEED, OVERRIDES, RESTRICTED, Files, Folder, hash_file, make_random_name
from fairops.store.log import Log, build_damaged_error, build_other_project_error, refuse_newer_format
from fairops.store.state import State
from fairops.store.version import Version

FOLDERS_OF_NIGHTS = (f"{RESTRICTED}/records", f"{RESTRICTED}/shadow", OVERRIDES)
_FOLDERS_WITH_PEOPLE = (FEED, *FOLDERS_OF_NIGHTS)
_FOLDERS_WITH_COUNTS = (
    f"{RESTRICTED}/counts",
    f"{RESTRICTED}/monitor",
    f"{RESTRICTED}/versions",
    "monitor/runs",
    "versions",
)


class Store:
    """The store of one project: its files and its log."""

    def __init__(self, files: Files, project: str) -> None:
        self.files = files
        self.log = Log(files, project)
        self._project = project
        self._versions: dict[int, Version] = {}

    @classmethod
    def of(cls, config: Config, whoever_owns_it: bool = False) -> "Store":
        """Open the store that a configuration names. Refuse another project's, unless `whoever_owns_it` is set."""
        location = expand_variables(config.store)
        if "://" in location and not is_bucket(location):
            remedy = "Use a folder, or a bucket on s3://, gs:// or az://."
            raise Refused("bad_config", f"store cannot be {mask_passwords(config.store)}.", remedy)
        files = Bucket(location) if is_bucket(location) else Folder(config.folder / Path(location).expanduser())
        store = cls(files, config.name)
        if not whoever_owns_it and (owner := store.find_owner()) not in (None, config.name):
            raise build_other_project_error(owner, config.name)
        return store

    @property
    def state(self) -> State:
        """What the log adds up to, as this job read it first or as its last commit found it."""
        return self.log.get_state()

    def find_owner(self) -> str | None:
        """Return the name of the project that the store belongs to. None while it is empty."""
        state = self.log.get_state()
        if state.project or not state.versions:
            return state.project
        # A store of format 1 belongs to the project whose version is in force, or else to the last one that fitted.
        return self.load_version(state.standing[-1].entry.version if state.standing else max(state.versions)).name

    def load_own_version(self, number: int) -> Version:
        """Return a version that may decide this project's people. A store of format 1 can hold others."""
        version = self.load_version(number)
        if version.name != self._project and version.name not in self.log.get_state().former_names:
            raise Refused(
                "other_project",
                f"Version {number} was fitted by the project {version.name!r}, and this is {self._project!r}.",
                "Fit and promote a version of this project. "
                f"If that was this project's earlier name, run `fairops rename --from {shlex.quote(version.name)}`.",
            )
        return version

    def find_leftovers(self) -> list[str]:
        """Return the keys of files that are still there, although they were purged, erased or replaced."""
        state = self.log.get_state()

        def is_purged(key: str) -> bool:
            found = re.search(r"/date=([\d-]{10})/", key)
            return key.startswith(_FOLDERS_WITH_PEOPLE) and found is not None and found[1] < str(state.purged_before)

        folders = (*_FOLDERS_WITH_PEOPLE, *_FOLDERS_WITH_COUNTS)
        return [
            key for folder in folders for key in self.files.list_keys(folder) if key in state.removed or is_purged(key)
        ]

    def load_version(self, number: int) -> Version:
        """Return a version, checked against its digest, since an edited version would decide about people."""
        if number not in self._versions:
            stored = self.log.get_state().get_fit_entry(number).file
            data = self.files.read(stored.key)
            if data is None or sha256(data).hexdigest() != stored.sha256:
                raise build_damaged_error(
                    stored.key, "is missing" if data is None else "was changed after it was stored"
                )
            fields = json.loads(data)
            refuse_newer_format(stored.key, fields["format"])
            self._versions[number] = Version.model_validate(fields)
        return self._versions[number]

    def keep(self, key: str, staged: Path) -> Stored:
        """Move a staged file into the store, and return its key and digest for an entry to commit."""
        stored = Stored(key=key, sha256=hash_file(staged))
        self.files.put(key, staged)
        return stored

    def keep_bytes(self, key: str, data: bytes) -> Stored:
        """Write a file into the store, and return its key and digest for an entry to commit."""
        self.files.write(key, data)
        return Stored(key=key, sha256=sha256(data).hexdigest())

    def keep_version(self, version: Version, restricted: bool) -> Stored:
        """Write a version as JSON under a new key, and return its key and digest for an entry to commit."""
        folder = f"{RESTRICTED}/versions" if restricted else "versions"
        text = json.dumps(version.as_dict(), indent=1, ensure_ascii=False)
        return self.keep_bytes(f"{folder}/{version.version:04}-{make_random_name()}.json", text.encode())

    def refuse_changed(self, stored: Stored) -> None:
        """Refuse a committed file that does not match its digest."""
        if hash_file(self.fetch_path(stored)) != stored.sha256:
            raise build_damaged_error(stored.key, "was changed after it was stored")

    def fetch_path(self, stored: Stored) -> Path:
        """Return a local path from which to read a committed file, and refuse if the file is missing."""
        if (path := self.files.fetch(stored.key)) is None:
            raise build_damaged_error(stored.key, "is missing")
        return path
