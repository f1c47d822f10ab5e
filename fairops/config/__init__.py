"""fairops.toml: its settings, and how it is read."""
