"""Decides what a column means, once for every engine and for export.

names.py finds the column that a setting names. meaning.py builds the SQL that reads it, from the pieces in
spellings.py, answers.py and conventions.py, and where.py does so inside a condition. untyped.py builds SQL from the
same pieces for an export, whose table cannot be inspected.
"""
