"""Reads users' data: sources come in, and counts and streams of rows go out."""
