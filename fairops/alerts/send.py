"""Delivery through Apprise."""

import logging
import re
from typing import Any

from fairops.config.secrets import expanded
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


def problem_with(target: str) -> str | None:
    """Why a `monitor.notify` entry cannot be used. Never quotes it, because such URLs are secrets."""
    import apprise

    logging.getLogger("apprise").propagate = False  # its warnings can quote the URL
    try:
        return None if apprise.Apprise().add(expanded(target)) else "It is not an Apprise URL."
    except Refused as refusal:
        return refusal.message


def is_pager(target: str) -> bool:
    """Return whether the service keeps an alert open until it is resolved by its key."""
    import apprise

    return not problem_with(target) and any(map(_key_attribute, apprise.Apprise(expanded(target))))


def send(target: str, title: str, body: str, level: str, key: str | None = None) -> str | None:
    """None if it was delivered, else why not. A pager files the alert under `key`, and a success resolves it."""
    import apprise

    if problem := problem_with(target):
        return problem
    title, body = (_MARKUP.sub("\\1\u200b", text) for text in (title, body))
    services: list[Any] = list(apprise.Apprise(expanded(target)))
    for service in services:
        # By default a text that is too long is sent whole, is refused, and would hold up every later one.
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        if attribute := key and _key_attribute(service):
            setattr(service, attribute, key)
            service.action = "new" if attribute == "alias" else "map"
        if attribute == "alias" and level == "success":
            sent = _close_by_alias(service, body)
        else:
            kind, text = apprise.NotifyType(level), apprise.NotifyFormat.TEXT
            sent = bool(apprise.Apprise(service).notify(title=title, body=body, notify_type=kind, body_format=text))
        if not sent:
            return "The service could not be reached, or refused the message."
    return None


def _key_attribute(service: Any) -> str | None:
    return "dedup" if hasattr(service, "dedup") else _KEY_ATTRIBUTES.get(type(service).__name__)


def _close_by_alias(service: Any, note: str) -> bool:
    """Apprise closes only what it remembers opening, on the same machine. Opsgenie's own API takes the alias."""
    import requests
    from apprise.plugins.jira import JIRA_API_LOOKUP
    from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

    alerts = (JIRA_API_LOOKUP if type(service).__name__ == "NotifyJira" else OPSGENIE_API_LOOKUP)[service.region_name]
    closed, _ = service._fetch(
        requests.post,
        f"{alerts}/{service.alias}/close",
        {"source": "fairops", "note": note},
        {"identifierType": "alias"},
    )
    return bool(closed)
