"""`${NAME}` in settings, and keeping passwords out of everything that is shown or stored."""

import os
import re

from fairops.errors import Refused

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PASSWORD = re.compile(
    r"((?:://|^(?=[^/]*@))[^:/@]*:)(?!//|\$\{\w+\}@).*(?=@)|((?i:password|passwd|pwd|secret|token|private_?key|account_?key|\bsig)\s*=\s*)(?!\$\{)(?:'[^']*'|[^&\s]*)"
)


def expanded(setting: str) -> str:
    return _VARIABLE.sub(_variable, setting)


def shown(setting: str) -> str:
    """A setting as it may be printed: variables unexpanded, and any written password masked."""
    return _PASSWORD.sub(lambda match: f"{match[1] or match[2]}***", setting)


def _variable(match: re.Match[str]) -> str:
    if value := os.environ.get(match[1]):
        return value
    raise Refused(
        "missing_variable",
        f"The configuration reads the environment variable {match[1]}, which is not set.",
        f"Set {match[1]} where fairops runs.",
    )
