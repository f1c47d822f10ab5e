"""The store in a bucket. A PUT is atomic, and a condition on it makes it create-if-absent."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fairops import buckets
from fairops.errors import TryLater
from fairops.store.files import FEED, unique


class Bucket:
    def __init__(self, url: str) -> None:
        self._url = url.rstrip("/")
        self._bucket, prefix = buckets.bucket_of(self._url)
        self._prefix = f"{prefix}/" if prefix else ""
        self._downloads = TemporaryDirectory(prefix="fairops-")

    def close(self) -> None:
        self._downloads.cleanup()

    def read(self, key: str) -> bytes | None:
        with buckets.plain_errors(self._url):
            try:
                return bytes(self._bucket.get(self._prefix + key).bytes())
            except FileNotFoundError as error:
                _unless_missing_bucket(error)
                return None

    def create(self, key: str, data: bytes) -> bool:
        from obstore.exceptions import AlreadyExistsError

        with buckets.plain_errors(self._url):
            try:
                self._bucket.put(self._prefix + key, data, mode="create")
            except AlreadyExistsError:
                # A retried request can collide with its own first attempt, whose answer was lost.
                if (found := self.read(key)) is None:  # S3 also says "conflict" while a rival's write is under way
                    raise TryLater("store_busy", f"Another job is writing {key}.", "Run it again.") from None
                return found == data
        return True

    def write(self, key: str, data: bytes) -> None:
        with buckets.plain_errors(self._url):
            self._bucket.put(self._prefix + key, data)

    @contextmanager
    def staging(self) -> Iterator[Path]:
        with TemporaryDirectory(prefix="fairops-") as folder:
            yield Path(folder)

    def put(self, key: str, staged: Path) -> None:
        with buckets.plain_errors(self._url):
            # 10,000 parts at most, so large files need large parts.
            self._bucket.put(self._prefix + key, staged, chunk_size=max(16 << 20, staged.stat().st_size // 5_000))

    def fetch(self, key: str) -> Path | None:
        # The feed is replaced in place. Every other file that is fetched never changes.
        path = Path(self._downloads.name) / (unique() if key.startswith(FEED) else key)
        if not path.exists():
            with buckets.plain_errors(self._url):
                try:
                    buckets.download(self._bucket, self._prefix + key, partial := Path(self._downloads.name) / unique())
                except FileNotFoundError as error:
                    _unless_missing_bucket(error)
                    return None
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.replace(path)
        return path

    def keys(self, prefix: str) -> list[str]:
        with buckets.plain_errors(self._url):
            found = self._bucket.list(self._prefix + prefix).collect()
        return sorted(each["path"].removeprefix(self._prefix) for each in found)

    def delete(self, key: str) -> None:
        with buckets.plain_errors(self._url):
            self._bucket.delete(self._prefix + key)

    def location(self, key: str) -> str:
        return f"{self._url}/{key}"


def _unless_missing_bucket(error: FileNotFoundError) -> None:
    if buckets.bucket_is_missing(error):
        raise error
