"""Sending queued messages. What fails stays queued for the next run."""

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
from fairops.store.salt import fingerprint_key
from fairops.store.state import State

_CLAIM_LASTS = dt.timedelta(minutes=15)  # after which the job that made it is taken for dead


def deliver(context: Context) -> Delivery:
    log, targets = context.store.log, context.config.monitor.notify

    def claim(state: State) -> Sending | None:
        is_free = state.sending is None or _is_abandoned(state.sending)
        return Sending(machine=MACHINE, process=os.getpid()) if targets and state.queued and is_free else None

    sent, failures = 0, dict[int, str]()
    # Another job may queue a message while this one sends, and will have left it to this one.
    while not failures and log.append(claim):
        try:
            for message in list(log.state().queued.values()):
                sent += _send_to_all(context, message, targets, failures)
        finally:
            log.add(Sending(machine=MACHINE, process=None))
    return {
        "sent": sent,
        "waiting": len(log.state().queued),
        "failures": [f"monitor.notify[{index}]: {problem}" for index, problem in failures.items()],
    }


def _send_to_all(context: Context, message: Message, targets: Sequence[str], failures: dict[int, str]) -> int:
    """Return how many targets were reached. One that has failed waits, so that its messages keep their order."""
    log = context.store.log
    # Keyed, because a URL is a secret, and the log is not.
    key = fingerprint_key(context.store.files, may_create=not log.state().salt).encode()
    names = [hmac.digest(key, f"target {target}".encode(), "sha256").hex()[:12] for target in targets]
    whole, sent = Notice(key=message.id, title=message.title, body=message.body, level=message.level), 0
    for index, (target, name) in enumerate(zip(targets, names, strict=True)):
        if name in log.state().delivered[message.id] or index in failures:
            continue
        notices = message.notices if message.notices is not None and is_pager(target) else [whole]
        problems = (send(target, each.title, each.body, each.level, each.key) for each in notices)
        if problem := next(filter(None, problems), None):
            failures[index] = problem
        else:
            complete = set(names) <= {name, *log.state().delivered[message.id]}
            log.add(Delivered(message=message.id, targets=[name], complete=complete))
            sent += 1
    # The one target that it still lacked may have been taken out of the configuration.
    if message.id in log.state().queued and set(names) <= log.state().delivered[message.id]:
        log.add(Delivered(message=message.id, targets=[], complete=True))
    return sent


def _is_abandoned(claim: Sending) -> bool:
    if dt.datetime.now(dt.UTC) - claim.at > _CLAIM_LASTS:
        return True
    if claim.machine != MACHINE or claim.process is None:
        return False
    try:
        os.kill(claim.process, 0)  # signal 0 only asks whether the process exists
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
