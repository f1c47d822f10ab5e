"""Monitor: published nights into checks, incidents and messages."""
