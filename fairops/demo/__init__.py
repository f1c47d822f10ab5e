"""A simulated lender, run from its history to its first alert."""
