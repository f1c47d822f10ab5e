"""The `monitor` job: turns published nights into checks, incidents and messages."""
