"""Keeping our data: one numbered log, and the files that its entries commit."""
