"""Fit: a scored population into counts, and counts into a stored version."""
