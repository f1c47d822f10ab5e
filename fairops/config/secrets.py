"""Expands `${NAME}` in settings, and keeps passwords out of everything that is shown or stored."""

import os
import re

from fairops.errors import Refused

_VARIABLE = re.compile(r"\$\{(\w+)\}")
# A password in a URL (group 1 is the text before it) or in a key=value pair (group 2), unless it is a ${NAME}.
_PASSWORD = re.compile(
    r"((?:://|^(?=[^/]*@|[\w.%+-]+:[^/]\S*@))[^:/@]*:)(?!//|\$\{\w+\}@).*(?=@)|((?i:password|passwd|pwd|secret|token|private_?key|account_?key|\bsig)\s*=\s*)(?!\$\{)(?:'[^']*'|[^&\s]*)"
)
_SECRET_OPTION = re.compile(
    r"(?i).*(password|passwd|pwd|secret|token|credentials?|authorization([._-]?header)?|connection.?string|"
    r"(private|account|access|sas|api|master|secret).?key([._-]\w*value)?)"
)


def is_written_secret(option: str, value: str) -> bool:
    """Return whether an option of a driver, catalog or storage holds a secret as it is, and not through a variable."""
    return bool(_SECRET_OPTION.fullmatch(option) and not _VARIABLE.search(value)) or mask_passwords(value) != value


def expand_variables(setting: str) -> str:
    """Return a setting with each ${NAME} replaced by that environment variable. Refuse one that is unset or empty."""
    return _VARIABLE.sub(_read_variable, setting)


def mask_passwords(setting: str) -> str:
    """Return a setting as it may be printed, with any written password masked. Variables stay unexpanded."""
    return _PASSWORD.sub(lambda match: f"{match[1] or match[2]}***", setting)


def _read_variable(match: re.Match[str]) -> str:
    if value := os.environ.get(match[1]):
        return value
    raise Refused(
        "missing_variable",
        f"The configuration reads the environment variable {match[1]}, which is not set.",
        f"Set {match[1]} where fairops runs.",
    )
