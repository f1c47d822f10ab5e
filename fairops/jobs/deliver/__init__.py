"""The `deliver` job, and what the tables of [deliver] are made of."""
