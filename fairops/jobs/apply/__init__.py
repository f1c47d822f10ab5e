"""Apply: a date's batch into a published record and feed."""
