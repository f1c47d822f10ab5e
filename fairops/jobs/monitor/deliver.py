"""Sends the queued messages. What fails stays queued for the next run."""

import datetime as dt
import hmac
import os
from collections.abc import Sequence

from fairops.alerts.send import is_pager, send
from fairops.core.drift.messages import Message, Notice
from fairops.jobs.context import Context
from fairops.results.monitoring import Delivery
from fairops.scratch import MACHINE
from fairops.store.entries import Delivered, Sending
from fairops.store.salt import load_fingerprint_key
from fairops.store.state import State

_CLAIM_LASTS = dt.timedelta(minutes=15)  # after which the job that made it is taken for dead


def deliver(context: Context) -> Delivery:
    """Send every queued message to every target, and return how that went.

    A job first claims the sending in the log, so that two jobs do not send the same message.
    """
    log, targets = context.store.log, context.config.monitor.notify

    def claim(state: State) -> Sending | None:
        is_free = state.sending is None or _is_abandoned(state.sending)
        return Sending(machine=MACHINE, process=os.getpid()) if targets and state.queued and is_free else None

    sent = 0
    failures: dict[int, str] = {}  # by the target's index
    # Another job may queue a message while this one sends, and will have left it to this one.
    while not failures and log.append(claim):
        try:
            for message in list(log.get_state().queued.values()):
                sent += _send_to_all(context, message, targets, failures)
        finally:
            log.add(Sending(machine=MACHINE, process=None))
    return {
        "sent": sent,
        "waiting": len(log.get_state().queued),
        "failures": [f"monitor.notify[{index}]: {problem}" for index, problem in failures.items()],
    }


def _send_to_all(context: Context, message: Message, targets: Sequence[str], failures: dict[int, str]) -> int:
    """Send a message to the targets that lack it, add any failures to `failures`, and return how many were reached.

    A target that has failed is skipped, so that its messages keep their order.
    """
    log = context.store.log
    # Keyed, because a URL is a secret, and the log is not.
    key = load_fingerprint_key(context.store.files, may_create=not log.get_state().salt).encode()
    names = [hmac.digest(key, f"target {target}".encode(), "sha256").hex()[:12] for target in targets]
    whole = Notice(key=message.id, title=message.title, body=message.body, level=message.level)
    sent = 0
    for index, (target, name) in enumerate(zip(targets, names, strict=True)):
        if name in log.get_state().delivered[message.id] or index in failures:
            continue
        notices = message.notices if message.notices is not None and is_pager(target) else [whole]
        if problem := _send_notices(target, notices):
            failures[index] = problem
        else:
            complete = set(names) <= {name, *log.get_state().delivered[message.id]}
            log.add(Delivered(message=message.id, targets=[name], complete=complete))
            sent += 1
    # The one target that it still lacked may have been taken out of the configuration.
    if message.id in log.get_state().queued and set(names) <= log.get_state().delivered[message.id]:
        log.add(Delivered(message=message.id, targets=[], complete=True))
    return sent


def _send_notices(target: str, notices: Sequence[Notice]) -> str | None:
    """Send notices in order until one fails, and return what went wrong with it."""
    for notice in notices:
        if problem := send(target, notice.title, notice.body, notice.level, notice.key):
            return problem
    return None


def _is_abandoned(claim: Sending) -> bool:
    """Return whether a claim to send is too old, or was made by a process of this machine that has ended."""
    if dt.datetime.now(dt.UTC) - claim.at > _CLAIM_LASTS:
        return True
    if claim.machine != MACHINE or claim.process is None:
        return False
    try:
        os.kill(claim.process, 0)  # signal 0 only asks whether the process exists
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
