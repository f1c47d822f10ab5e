"""Turns rows into the counts that fits, monitoring and audits need."""
