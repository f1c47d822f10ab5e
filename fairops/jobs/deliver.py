"""Sending queued messages. What fails stays queued for the next run."""

from fairops.alerts.send import send
from fairops.config.secrets import shown
from fairops.jobs.context import Context
from fairops.store.entries import Delivered
from fairops.values import Result, digest_of


def deliver(context: Context) -> Result:
    log, targets = context.store.log, context.config.monitor.notify
    # By place and scheme: the rest of a written URL is a secret, which even a digest should not expose.
    names = [digest_of(i, shown(target).partition("://")[0])[:12] for i, target in enumerate(targets)]
    failures: dict[int, str] = {}
    sent = 0
    for message in list(log.state().queued.values()) if targets else []:
        before, reached = set(log.state().delivered[message.id]), []
        for index, (target, name) in enumerate(zip(targets, names, strict=True)):
            # After one failure the target waits, so that its messages keep their order.
            if name not in before and index not in failures:
                if problem := send(target, message.title, message.body, message.level):
                    failures[index] = problem
                else:
                    reached.append(name)
        complete = set(names) <= before.union(reached)
        if reached or complete:
            log.add(Delivered(message=message.id, targets=reached, complete=complete))
        sent += len(reached)
    return {
        "sent": sent,
        "waiting": len(log.state().queued),
        "failures": [f"monitor.notify[{index}]: {problem}" for index, problem in failures.items()],
    }
