"""The `apply` job: decides a date's batch, and publishes its record and feed."""
