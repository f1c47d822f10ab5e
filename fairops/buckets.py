"""Reaches S3, Google and Azure buckets through obstore. Credentials and endpoints come from each cloud's variables."""

import datetime as dt
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from fairops.errors import Refused, TryLater, build_missing_extra_error

if TYPE_CHECKING:
    from obstore.store import ObjectStore


class _Cloud(NamedTuple):
    """The names that differ from one cloud to the next."""

    extra: str  # of this package, which installs what the cloud needs
    variables: str  # what the names of its environment variables start with


_S3, _GOOGLE, _AZURE = _Cloud("s3", "AWS"), _Cloud("gcs", "GOOGLE"), _Cloud("azure", "AZURE")
_CLOUDS = {"s3": _S3, "s3a": _S3, "gs": _GOOGLE, "az": _AZURE, "abfs": _AZURE, "abfss": _AZURE}

_NO_BUCKET = "NoSuchBucket|ContainerNotFound"
_DENIED = f"{_NO_BUCKET}|AccessDenied|InvalidAccessKeyId|SignatureDoesNotMatch|AuthenticationFailed|BadScheme"
# Answers that waiting will not change, and what to do about each.
_REMEDIES_BY_ANSWER = {
    "incorrectly configured region|AuthorizationHeaderMalformed": "Set AWS_REGION to the bucket's region.",
    "ExpiredToken|InvalidToken|InvalidAuthenticationInfo|invalid_grant": "Renew the credentials.",
    r"KMS\.(Disabled|NotFound|KMSInvalidState)\w*": "Check the bucket's KMS key.",
    "NotImplemented": "Use a server that supports conditional writes (If-None-Match).",
    r"Authorization(PermissionMismatch|Failure)|40[13] (Unauthorized|Forbidden)": "Give these credentials access.",
}


def is_bucket(location: str) -> bool:
    """Return whether a location is a URL on one of the supported clouds."""
    scheme, separator, _ = location.partition("://")
    return bool(separator) and scheme in _CLOUDS


def allows_http(url: str) -> bool:
    """Return whether the user has said that this cloud's server has no TLS."""
    return is_bucket(url) and os.environ.get(f"{_CLOUDS[url.partition('://')[0]].variables}_ALLOW_HTTP") == "true"


def list_variables(url: str) -> dict[str, str]:
    """Return the environment variables that say how to reach a URL's cloud. A path has none."""
    prefix = f"{_CLOUDS[url.partition('://')[0]].variables}_" if is_bucket(url) else None
    return {name: value for name, value in os.environ.items() if prefix and name.startswith(prefix)}


def open_bucket(url: str) -> "tuple[ObjectStore, str]":
    """Return the bucket that a URL names, and the rest of the URL."""
    scheme, _, rest = url.partition("://")
    name, _, path = rest.partition("/")
    cloud = _CLOUDS[scheme]
    try:
        from obstore.exceptions import BaseError
        from obstore.store import from_url
    except ImportError:
        raise build_missing_extra_error(cloud.extra, f"A location on {scheme}://") from None
    try:
        bucket = from_url(
            f"{scheme}://{name}",
            # These retries outlast a "slow down". A scheduler retries a job that gives up soon, and shows that it does.
            retry_config={"max_retries": 8, "retry_timeout": dt.timedelta(seconds=30)},
            # Giving any client option sets aside those of the environment.
            client_options={
                "timeout": dt.timedelta(hours=1),
                "read_timeout": dt.timedelta(minutes=5),
                "allow_http": allows_http(url),
            },
        )
    except (BaseError, ValueError):
        account = " Azure needs AZURE_STORAGE_ACCOUNT_NAME." if cloud is _AZURE else ""
        raise Refused(
            "no_access",
            f"The bucket's name or the {cloud.variables}_* variables are not enough to open a location on {scheme}://.",
            f"Correct them; docs/warehouses.md lists the variables.{account}",
        ) from None
    return bucket, path


def download(bucket: "ObjectStore", key: str, path: Path) -> str | None:
    """Copy an object to a file, and return the entity tag of what was copied."""
    response = bucket.get(key)
    tag = response.meta["e_tag"]
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.writelines(response.stream())
    return tag


def bucket_is_missing(error: FileNotFoundError) -> bool:
    """Return whether a 404 is about the bucket itself, which must not pass for an object that is not there yet."""
    return bool(re.search(_NO_BUCKET, str(error)))


@contextmanager
def translate_errors(where: str) -> Iterator[None]:
    """Turn obstore's errors inside this block into errors with a remedy. `where` names the location in them."""
    from obstore.exceptions import BaseError, PermissionDeniedError, UnauthenticatedError

    try:
        yield
    except (BaseError, FileNotFoundError) as error:
        if isinstance(error, PermissionDeniedError | UnauthenticatedError) or re.search(_DENIED, str(error)):
            raise Refused(
                "no_access",
                f"{where} does not exist, or is closed to these credentials.",
                "Check the bucket, the access policy, and the AWS_*, GOOGLE_* or AZURE_* variables.",
            ) from None
        for answer, remedy in _REMEDIES_BY_ANSWER.items():
            if found := re.search(answer, str(error)):
                raise Refused("no_access", f"The server behind {where} refuses: {found[0]}.", remedy) from None
        if re.search("InvalidPath|EmptySegment|empty path segment|BadSegment", str(error)):
            message = f"{where} holds a key with an empty or dotted part, such as a//b, which cannot be read."
            raise Refused("bad_source", message, "Rename that object, or narrow the path.") from None
        raise TryLater(
            "server_down",
            f"The server behind {where} is down, or broke off.",
            "Nothing is half published. Run it again once it is back.",
        ) from None
