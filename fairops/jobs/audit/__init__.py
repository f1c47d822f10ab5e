"""Audit: a set of decisions into tables, and a folder for an auditor."""
