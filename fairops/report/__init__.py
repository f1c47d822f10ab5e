"""Turning results into self-contained HTML and into CSV, with no knowledge of where they came from."""
