"""Turns a library's error into one that a user can act on, without the row that libraries like to quote."""

import re
from dataclasses import dataclass

from fairops.errors import FairopsError, Refused, TryLater


@dataclass(frozen=True)
class Symptoms:
    """Regular expressions for the words by which one engine tells of a failure. By default they match nothing."""

    out_of_memory: str = "(?!)"
    server_down: str = "(?!)"
    bad_value: str = "(?!)"


_NO_SYMPTOMS = Symptoms()
# These come from networks, disks and database clients, and reach us through every engine and every source's library.
_SERVER_DOWN = (
    "connection (to server .* )?(refused|failed|reset|not open|aborted)|could not (connect|translate|receive|send)|"
    "server closed|terminating connection|no connection|timeout expired|is (starting up|shutting down)|"
    "in recovery mode|too many (clients|connections)|timed out|Stale file handle|Input/output error|"
    "SSL (SYSCALL|connection has been closed|error: (unexpected eof|decryption failed))|"
    "error sending request|Max retries exceeded|Service Unavailable|Unavailable desc|database is locked"
)
_CANCELLED = "canceling statement|deadlock detected|conflict with recovery|could not serialize"
_BAD_LOGIN = (
    "authentication failed|no password supplied|(role|database) .* does not exist|pg_hba|"
    "AccessDenied|InvalidAccessKeyId|SignatureDoesNotMatch|AuthenticationFailed|Unauthenticated|403 Forbidden"
)
_BAD_VALUE = "Conversion Error|invalid input syntax|out of range"
# Paths, names and values are the user's own words, and say nothing of what went wrong.
_USERS_WORDS = re.compile(r"""(?<!\w)"[^"\n]*"|(?<!\w)'[^'\n]*'(?!\w)|`[^`\n]*`|(?<!\w)(\w+:/)?/\S+""")


def translate_error(error: BaseException, sources: str, symptoms: Symptoms = _NO_SYMPTOMS) -> FairopsError:
    """Return the error to raise for a library's error on these sources. `symptoms` adds an engine's own."""
    cause = str(error).strip().partition("\n")[0][:300]
    text = _USERS_WORDS.sub("''", str(error))
    if re.search(f"Out of Memory|{symptoms.out_of_memory}", text):
        remedy = "Nothing is half published. Free space in TMPDIR, or raise memory_gb (on Spark, its memory settings)."
        return FairopsError("out_of_memory", cause, remedy)
    if re.search("No space left|File too large|Disk quota exceeded|QuotaExceeded", text):
        return FairopsError(
            "disk_error", cause, "Nothing is half published. Free space, also in TMPDIR, and run it again."
        )
    if re.search(_BAD_LOGIN, text):
        return Refused("bad_login", f"{sources} refused the login.", "Check the user, password and database.")
    if found := re.search(f"({_CANCELLED})[a-z ]*", text):
        remedy = "Nothing was published. Run it again; if it recurs, give this user's statements more time."
        return TryLater("query_cancelled", f"The server behind {sources} gave up: {found[0]}.", remedy)
    if re.search(f"{_SERVER_DOWN}|{symptoms.server_down}", text, re.IGNORECASE):
        message = f"The server behind {sources} is down, or broke off."
        return TryLater("server_down", message, "Nothing was published. Run it again once it is back.")
    if re.search("No magic bytes|too small to be a Parquet file", text):
        remedy = (
            "It was cut short, or is still being written. Have it delivered again, or wait with batches.ready. "
            "If it is not Parquet, correct its suffix or the source's format."
        )
        return Refused("bad_source", f"{sources} cannot be read: {cause}", remedy)
    if re.search(f"{_BAD_VALUE}|{symptoms.bad_value}", text):
        cause = "a value does not fit its column's type"  # the library's own words would quote the value
    return Refused("bad_source", f"{sources} cannot be read: {cause}", "Check the source and its settings.")
