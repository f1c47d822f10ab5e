"""The secret behind every coin."""

import hmac
import os
import secrets
from dataclasses import dataclass, field

from fairops.errors import Refused
from fairops.store.files import RESTRICTED, Files

VARIABLE = "FAIROPS_SALT"
_SALT = f"{RESTRICTED}/salt"
# The fingerprint stands in the open log. Without this key, a weak salt cannot be guessed from it.
_FINGERPRINT_KEY = f"{RESTRICTED}/fingerprint-key"


@dataclass(frozen=True)
class Salt:
    text: str = field(repr=False)
    fingerprint: str

    @classmethod
    def of(cls, files: Files, fixed: str | None) -> "Salt":
        """`fixed` is the fingerprint of the first published batch, if there is one."""
        text = os.environ.get(VARIABLE) or _secret(files, _SALT, may_create=fixed is None)
        key = _secret(files, _FINGERPRINT_KEY, may_create=fixed is None)
        refuse_unless_text(text, VARIABLE)
        salt = cls(text, hmac.digest(key.encode(), text.encode(), "sha256").hex()[:32])
        salt.refuse_unless(fixed)
        return salt

    def refuse_unless(self, fixed: str | None) -> None:
        if fixed not in (None, self.fingerprint):
            raise Refused(
                "salt_changed",
                "The salt is not the one that decided the published batches. It would redraw everyone's coin.",
                f"Set {VARIABLE} as it was then, or unset it if the store made the salt. "
                f"Keep {_SALT} and {_FINGERPRINT_KEY} with the store.",
            )


def refuse_unless_text(salt: str, name: str) -> None:
    """Python keeps bytes of the environment that are not UTF-8 as lone surrogates, which cannot be hashed."""
    if any("\ud800" <= character <= "\udfff" for character in salt):
        raise Refused(
            "bad_salt", f"{name} is not UTF-8 text.", "Use text, such as the output of `openssl rand -hex 16`."
        )


def fingerprint_key(files: Files, may_create: bool) -> str:
    if not (key := _secret(files, _FINGERPRINT_KEY, may_create)):
        raise Refused("store_damaged", f"The store's {_FINGERPRINT_KEY} is missing.", "Restore it from a backup.")
    return key


def _secret(files: Files, key: str, may_create: bool) -> str:
    if may_create and files.read(key) is None:
        files.create(key, secrets.token_hex(16).encode())
    secret = (files.read(key) or b"").decode(errors="surrogateescape").strip()
    if may_create and not secret:
        raise Refused("store_damaged", f"The store's {key} is empty.", "Nothing has used it yet, so delete it.")
    return secret
