"""The base of every setting and stored value."""

import json
from hashlib import sha256
from typing import Self, TypeVar, cast

from pydantic import BaseModel, ConfigDict, JsonValue

Shape = TypeVar("Shape")


class Value(BaseModel):
    """A frozen value that is checked when it is made, and can be written as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def as_dict(self) -> dict[str, JsonValue]:
        """Return every field as JSON has it, to be stored or hashed."""
        return self.model_dump(mode="json")

    def dump_as(self, shape: type[Shape]) -> Shape:
        """Return the fields that a TypedDict of `fairops.results` names, as JSON has them.

        A field that is added to a stored value therefore reaches users' scripts only once their type names it too.
        """
        return cast(Shape, self.model_dump(mode="json", include=set(shape.__annotations__)))

    def but(self, **changes: object) -> Self:
        """Return a copy with some fields changed. The changes are not checked."""
        return self.model_copy(update=changes)


def compute_digest(*parts: object) -> str:
    """Return a SHA-256 of JSON values that does not depend on the order of their keys."""
    return sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
