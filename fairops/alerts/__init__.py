"""Sending incidents to people."""
