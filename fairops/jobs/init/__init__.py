"""The `init` job: writes a first configuration for an existing table, and asks for what it cannot tell."""
