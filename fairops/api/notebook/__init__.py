"""Audits, comparisons and searches of a table in memory, with results that show themselves in a notebook."""

from fairops.api.notebook.verbs import alternatives, audit, compare

__all__ = ["alternatives", "audit", "compare"]
