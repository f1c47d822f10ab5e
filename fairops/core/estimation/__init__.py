"""Rates of groups that are known only as probabilities. docs/estimated-groups.md has the method."""
