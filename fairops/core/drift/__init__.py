"""Drift checks: recent counts against reference counts, under one yearly budget of false alerts."""
