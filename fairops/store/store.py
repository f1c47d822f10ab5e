"""The store of one project: its files, its log, and reading what the log has committed."""

import json
from hashlib import sha256
from pathlib import Path

from fairops.buckets import is_bucket
from fairops.config.secrets import expanded, shown
from fairops.config.settings import Config
from fairops.errors import Refused
from fairops.store.bucket import Bucket
from fairops.store.entries import Stored
from fairops.store.files import Files, Folder, sha256_of
from fairops.store.log import Log, damaged, refuse_newer_format
from fairops.store.version import Version


class Store:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.log = Log(files)
        self._versions: dict[int, Version] = {}

    @classmethod
    def of(cls, config: Config) -> "Store":
        location = expanded(config.store)
        if is_bucket(location):
            return cls(Bucket(location))
        if "://" in location:
            raise Refused(
                "bad_config",
                f"store cannot be {shown(config.store)}.",
                "Use a folder, or a bucket on s3://, gs:// or az://.",
            )
        return cls(Folder(config.folder / Path(location).expanduser()))

    def version(self, number: int) -> Version:
        """Checked against its digest, since an edited version would decide about people."""
        if number not in self._versions:
            stored = self.log.state().fitted(number).file
            data = self.files.read(stored.key)
            if data is None or sha256(data).hexdigest() != stored.sha256:
                raise damaged(stored.key, "is missing" if data is None else "was changed after it was stored")
            fields = json.loads(data)
            refuse_newer_format(stored.key, fields["format"])
            self._versions[number] = Version.model_validate(fields)
        return self._versions[number]

    def keep(self, key: str, staged: Path) -> Stored:
        """Move a file in, ready for an entry to commit it."""
        stored = Stored(key=key, sha256=sha256_of(staged))
        self.files.put(key, staged)
        return stored

    def keep_bytes(self, key: str, data: bytes) -> Stored:
        self.files.write(key, data)
        return Stored(key=key, sha256=sha256(data).hexdigest())

    def path(self, stored: Stored) -> Path:
        if (path := self.files.fetch(stored.key)) is None:
            raise damaged(stored.key, "is missing")
        return path
