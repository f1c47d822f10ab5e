"""Keeps the store's files in a cloud bucket. A PUT is atomic, and a condition on it makes it create-if-absent."""

import mmap
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

from fairops import buckets
from fairops.errors import TryLater
from fairops.scratch import make_temporary_folder
from fairops.store.files import FEED, make_random_name

_LARGEST_SINGLE_UPLOAD = 4 << 30  # S3 and Azure take about 5 GB


class Bucket:
    """The `Files` of a store under an S3, Google or Azure URL. Fetched files are kept in a temporary folder."""

    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._bucket, prefix = buckets.open_bucket(self._url)
        self._prefix = f"{prefix}/" if prefix else ""
        self._cleanup = ExitStack()
        self._downloads = self._cleanup.enter_context(make_temporary_folder())

    def close(self) -> None:
        self._cleanup.close()

    def read(self, key: str) -> bytes | None:
        with buckets.translate_errors(self._url):
            try:
                return bytes(self._bucket.get(self._prefix + key).bytes())
            except FileNotFoundError as error:
                _raise_if_bucket_is_missing(error)
                return None

    def create(self, key: str, data: bytes) -> bool:
        from obstore.exceptions import AlreadyExistsError

        with buckets.translate_errors(self._url):
            try:
                self._bucket.put(self._prefix + key, data, mode="create")
            except AlreadyExistsError:
                # A retried request can collide with its own first attempt, whose answer was lost.
                if (found := self.read(key)) is None:  # S3 also says "conflict" while a rival's write is under way
                    raise TryLater("store_busy", f"Another job is writing {key}.", "Run it again.") from None
                return found == data
        return True

    def write(self, key: str, data: bytes) -> None:
        with buckets.translate_errors(self._url):
            self._bucket.put(self._prefix + key, data, use_multipart=False)

    def make_staging_folder(self) -> AbstractContextManager[Path]:
        return make_temporary_folder()

    def remove_abandoned(self) -> None:
        """Do nothing, because abandoned folders were removed when this object made its own temporary folder."""

    def put(self, key: str, staged: Path) -> None:
        size = staged.stat().st_size
        with buckets.translate_errors(self._url), staged.open("rb") as file:
            if size > _LARGEST_SINGLE_UPLOAD:  # 10,000 parts at most, so it needs large parts
                self._bucket.put(self._prefix + key, file, chunk_size=max(16 << 20, size // 5_000))
            else:
                # The parts of an upload that was cut short would stay in the bucket, where no listing shows them.
                contents = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                self._bucket.put(self._prefix + key, memoryview(contents), use_multipart=False)

    def fetch(self, key: str) -> Path | None:
        # The feed is replaced in place. Every other file that is fetched never changes.
        path = self._downloads / (make_random_name() if key.startswith(FEED) else key)
        if not path.exists():
            partial = self._downloads / make_random_name()
            with buckets.translate_errors(self._url):
                try:
                    buckets.download(self._bucket, self._prefix + key, partial)
                except FileNotFoundError as error:
                    _raise_if_bucket_is_missing(error)
                    return None
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(path)
        return path

    def list_keys(self, prefix: str) -> list[str]:
        with buckets.translate_errors(self._url):
            found = self._bucket.list(self._prefix + prefix).collect()
        return sorted(each["path"].removeprefix(self._prefix) for each in found)

    def delete(self, key: str) -> None:
        with buckets.translate_errors(self._url), suppress(FileNotFoundError):  # every cloud but S3 raises it
            self._bucket.delete(self._prefix + key)

    def locate(self, key: str) -> str:
        return f"{self._url}/{key}"


def _raise_if_bucket_is_missing(error: FileNotFoundError) -> None:
    """Raise the error again if it is the bucket that is missing, and not just one object."""
    if buckets.bucket_is_missing(error):
        raise error
