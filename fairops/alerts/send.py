"""Delivers a message to one target through Apprise."""

import logging
import re
from typing import Any

from fairops.config.secrets import expand_variables
from fairops.errors import Refused

# Chat services act on these. A zero-width space keeps a group's name from pinging anyone or forging a link.
_MARKUP = re.compile(r"(<(?=[!@#]|\w+:)|@(?=[\w&])|\](?=\())")
# Where Apprise keeps an alert's key, for the pagers that do not call it dedup as PagerDuty does.
_KEY_ATTRIBUTES = {
    "NotifyOpsgenie": "alias",
    "NotifyJira": "alias",
    "NotifyPagerTree": "thirdparty",
    "NotifySIGNL4": "external_id",
    "NotifySplunk": "entity_id",
}


def find_target_problem(target: str) -> str | None:
    """Return why a `monitor.notify` entry cannot be used, or None if it can.

    The answer never quotes the entry, because such URLs are secrets.
    """
    import apprise

    logging.getLogger("apprise").propagate = False  # its warnings can quote the URL
    try:
        return None if apprise.Apprise().add(expand_variables(target)) else "It is not an Apprise URL."
    except Refused as refusal:
        return refusal.message


def is_pager(target: str) -> bool:
    """Return whether the service keeps an alert open until it is resolved by its key."""
    import apprise

    if find_target_problem(target):
        return False
    return any(_find_key_attribute(service) for service in apprise.Apprise(expand_variables(target)))


def send(target: str, title: str, body: str, level: str, key: str | None = None) -> str | None:
    """Send one message to one target, and return why it was not delivered, or None if it was.

    A pager files the alert under `key`, and a message of level "success" resolves it.
    """
    import apprise

    if problem := find_target_problem(target):
        return problem
    title = _MARKUP.sub("\\1\u200b", title)
    body = _MARKUP.sub("\\1\u200b", body)
    # Any, because each service has attributes of its own that Apprise's base class does not declare.
    services: list[Any] = list(apprise.Apprise(expand_variables(target)))
    for service in services:
        # By default a text that is too long is sent whole, is refused, and would hold up every later one.
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        attribute = _find_key_attribute(service) if key else None
        if attribute:
            setattr(service, attribute, key)
            service.action = "new" if attribute == "alias" else "map"
        if attribute == "alias" and level == "success":
            sent = _close_by_alias(service, body)
        else:
            sent = bool(
                apprise.Apprise(service).notify(
                    title=title, body=body, notify_type=apprise.NotifyType(level), body_format=apprise.NotifyFormat.TEXT
                )
            )
        if not sent:
            return "The service could not be reached, or refused the message."
    return None


def _find_key_attribute(service: object) -> str | None:
    """Return the attribute in which a pager's service keeps an alert's key, or None if it is no pager."""
    return "dedup" if hasattr(service, "dedup") else _KEY_ATTRIBUTES.get(type(service).__name__)


def _close_by_alias(service: Any, note: str) -> bool:
    """Close an Opsgenie or Jira alert by its alias, and return whether that worked.

    Apprise closes only what it remembers opening, on the same machine. Opsgenie's own API takes the alias.
    """
    import requests
    from apprise.plugins.jira import JIRA_API_LOOKUP
    from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

    urls_by_region = JIRA_API_LOOKUP if type(service).__name__ == "NotifyJira" else OPSGENIE_API_LOOKUP
    closed, _ = service._fetch(
        requests.post,
        f"{urls_by_region[service.region_name]}/{service.alias}/close",
        {"source": "fairops", "note": note},
        {"identifierType": "alias"},
    )
    return bool(closed)
