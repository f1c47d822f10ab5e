"""A library's error as one that a user can act on, without the row that libraries like to quote."""

import re

from fairops.errors import FairopsError, Refused, TryLater

_DOWN = (
    "connection (to server .* )?(refused|failed|reset|not open|aborted)|could not (connect|translate|receive|send)|"
    "server closed|terminating connection|no connection|timeout expired|is (starting up|shutting down)|"
    "in recovery mode|too many (clients|connections)|SparkContext.* (shut down|stopped)|ExecutorLost|"
    "stopped SparkContext|masters are unresponsive|Answer from Java side is empty|CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND|"
    "FetchFailed|timed out|execute broadcast|Stale file handle|Input/output error|"
    "SSL (SYSCALL|connection has been closed|error: (unexpected eof|decryption failed))|"
    "error sending request|Max retries exceeded|Service Unavailable|Unavailable desc|database is locked"
)
_CANCELLED = "canceling statement|deadlock detected|conflict with recovery|could not serialize"
_LOGIN = (
    "authentication failed|no password supplied|(role|database) .* does not exist|pg_hba|"
    "AccessDenied|InvalidAccessKeyId|SignatureDoesNotMatch|AuthenticationFailed|Unauthenticated|403 Forbidden"
)
_VALUE = "Conversion Error|invalid input syntax|CAST_INVALID_INPUT|out of range"
# Paths, names and values are the user's own words, and say nothing of what went wrong.
_USERS_WORDS = re.compile(r"""(?<!\w)"[^"\n]*"|(?<!\w)'[^'\n]*'(?!\w)|`[^`\n]*`|(?<!\w)(\w+:/)?/\S+""")


def explained(error: BaseException, sources: str) -> FairopsError:
    cause = str(error).strip().partition("\n")[0][:300]
    text = _USERS_WORDS.sub("''", str(error))
    if re.search("Out of Memory|OutOfMemoryError", text):
        remedy = "Nothing is half published. Free space in TMPDIR, or raise memory_gb (on Spark, its memory settings)."
        return FairopsError("out_of_memory", cause, remedy)
    if re.search("No space left|File too large|Disk quota exceeded|QuotaExceeded", text):
        return FairopsError(
            "disk_error", cause, "Nothing is half published. Free space, also in TMPDIR, and run it again."
        )
    if "Could not set lock" in text:
        return TryLater("source_locked", f"{sources} is locked by a process that writes it.", "Try again later.")
    if re.search(_LOGIN, text):
        return Refused("bad_login", f"{sources} refused the login.", "Check the user, password and database.")
    if found := re.search(f"({_CANCELLED})[a-z ]*", text):
        remedy = "Nothing was published. Run it again; if it recurs, give this user's statements more time."
        return TryLater("query_cancelled", f"The server behind {sources} gave up: {found[0]}.", remedy)
    if re.search(_DOWN, text, re.IGNORECASE):
        message = f"The server behind {sources} is down, or broke off."
        return TryLater("server_down", message, "Nothing was published. Run it again once it is back.")
    if re.search("No magic bytes|too small to be a Parquet file", text):
        remedy = (
            "It was cut short, or is still being written. Have it delivered again, or wait with batches.ready. "
            "If it is not Parquet, correct its suffix or the source's format."
        )
        return Refused("bad_source", f"{sources} cannot be read: {cause}", remedy)
    cause = "a value does not fit its column's type" if re.search(_VALUE, text) else cause
    return Refused("bad_source", f"{sources} cannot be read: {cause}", "Check the source and its settings.")
