"""The salt: the secret that is hashed with a person's id to draw their coin, where chance decides."""

import hmac
import os
import secrets
from dataclasses import dataclass, field

from fairops.errors import Refused
from fairops.store.files import RESTRICTED, Files

SALT_VARIABLE = "FAIROPS_SALT"
_SALT = f"{RESTRICTED}/salt"
# The fingerprint stands in the open log. Without this key, a weak salt cannot be guessed from it.
_FINGERPRINT_KEY = f"{RESTRICTED}/fingerprint-key"


@dataclass(frozen=True)
class Salt:
    """A project's salt, with a keyed fingerprint by which the log can tell whether it has changed."""

    text: str = field(repr=False)
    fingerprint: str

    @classmethod
    def of(cls, files: Files, published_fingerprint: str | None) -> "Salt":
        """Return the salt from the environment, or else from the store, and refuse one that has changed.

        `published_fingerprint` is that of the first published batch. While there is none, missing secrets are created.
        """
        text = os.environ.get(SALT_VARIABLE) or _load_secret(files, _SALT, may_create=published_fingerprint is None)
        key = _load_secret(files, _FINGERPRINT_KEY, may_create=published_fingerprint is None)
        refuse_unless_text(text, SALT_VARIABLE)
        salt = cls(text, hmac.digest(key.encode(), text.encode(), "sha256").hex()[:32])
        salt.refuse_other_fingerprint(published_fingerprint)
        return salt

    def refuse_other_fingerprint(self, published_fingerprint: str | None) -> None:
        """Refuse this salt if batches were published with another one."""
        if published_fingerprint not in (None, self.fingerprint):
            raise Refused(
                "salt_changed",
                "The salt is not the one that decided the published batches. It would redraw everyone's coin.",
                f"Set {SALT_VARIABLE} as it was then, or unset it if the store made the salt. "
                f"Keep {_SALT} and {_FINGERPRINT_KEY} with the store.",
            )


def refuse_unless_text(salt: str, name: str) -> None:
    """Refuse a salt that is not UTF-8 text.

    Python keeps bytes of the environment that are not UTF-8 as lone surrogates, which cannot be hashed.
    """
    if not salt.isascii() and any("\ud800" <= character <= "\udfff" for character in salt):
        raise Refused(
            "bad_salt", f"{name} is not UTF-8 text.", "Use text, such as the output of `openssl rand -hex 16`."
        )


def load_fingerprint_key(files: Files, may_create: bool) -> str:
    """Return the key of the salt's fingerprint. If it is missing, create it where that is allowed, or else refuse."""
    if not (key := _load_secret(files, _FINGERPRINT_KEY, may_create)):
        raise Refused("store_damaged", f"The store's {_FINGERPRINT_KEY} is missing.", "Restore it from a backup.")
    return key


def _load_secret(files: Files, key: str, may_create: bool) -> str:
    """Return a stored secret. If it is missing, create a random one where that is allowed, or else return ""."""
    if may_create and files.read(key) is None:
        files.create(key, secrets.token_hex(16).encode())
    secret = (files.read(key) or b"").decode(errors="surrogateescape").strip()
    if may_create and not secret:
        raise Refused("store_damaged", f"The store's {key} is empty.", "Nothing has used it yet, so delete it.")
    return secret
