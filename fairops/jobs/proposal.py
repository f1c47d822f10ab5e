"""These names have moved to promote.py."""

from fairops.jobs.promote import Proposal, promote_approved, propose

__all__ = ["Proposal", "promote_approved", "propose"]
