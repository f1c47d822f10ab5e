"""Recognizes erased people in later runs by a keyed hash, so that nothing that names them has to be kept."""

import datetime as dt
import hmac
from dataclasses import dataclass, field
from hashlib import sha256

from fairops.sql_log import hide_in_statements
from fairops.store.salt import load_fingerprint_key
from fairops.store.store import Store


@dataclass(frozen=True)
class ErasedPeople:
    """The tokens of the people who were erased, and the key with which tokens are computed."""

    key: str = field(repr=False)
    through: dict[int, dt.date]  # for each person's token, the last date whose rows stay out


def load_erased_people(store: Store) -> ErasedPeople | None:
    """Return the people whom the log records as erased, or None if there are none."""
    erasures = store.state.erasures
    if not erasures:
        return None
    return ErasedPeople(derive_erasure_key(store), {erasure.token: erasure.through for erasure in erasures})


def derive_erasure_key(store: Store) -> str:
    """Return the key with which tokens are computed, and have it masked in any SQL that is shown.

    It is derived from the fingerprint key, because engines see it, and that key also guards the salt's fingerprint.
    """
    state = store.state
    key = load_fingerprint_key(store.files, may_create=not (state.salt or state.erasures))
    derived = hmac.digest(key.encode(), b"erasure", "sha256").hex()
    hide_in_statements(derived)
    return derived


def compute_token(key: str, person: str) -> int:
    """Return a person's token: 52 bits of a keyed hash, computed as a coin is, so that every engine can do it too."""
    return int(sha256(f"{key}:{person}".encode()).hexdigest()[:13], 16)
