"""Knowing an erased person again, without keeping anything that names them."""

import datetime as dt
import hmac
from dataclasses import dataclass, field
from hashlib import sha256

from fairops.sql_log import hide_in_statements
from fairops.store.salt import fingerprint_key
from fairops.store.store import Store


@dataclass(frozen=True)
class ErasedPeople:
    key: str = field(repr=False)
    through: dict[int, dt.date]  # for each person's token, the last date whose rows stay out


def erased_people(store: Store) -> ErasedPeople | None:
    erasures = store.state.erasures
    return ErasedPeople(erasure_key(store), {each.token: each.through for each in erasures}) if erasures else None


def erasure_key(store: Store) -> str:
    """Derived, because engines see it, and the key behind it also guards the salt's fingerprint."""
    state = store.state
    key = fingerprint_key(store.files, may_create=not (state.salt or state.erasures))
    derived = hmac.digest(key.encode(), b"erasure", "sha256").hex()
    hide_in_statements(derived)
    return derived


def token_of(key: str, person: str) -> int:
    """Return 52 bits of a keyed hash, made as a coin is, so that every engine can make it too."""
    return int(sha256(f"{key}:{person}".encode()).hexdigest()[:13], 16)
