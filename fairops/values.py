"""The base of every setting and stored value."""

import json
from hashlib import sha256
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

# What a job returns: the object that `--json` prints.
Result = dict[str, Any]


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def as_dict(self) -> Result:
        return self.model_dump(mode="json")

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


def digest_of(*parts: object) -> str:
    """A SHA-256 of JSON values that does not depend on the order of their keys."""
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
