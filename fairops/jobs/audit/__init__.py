"""The `audit` job: turns a set of decisions into tables, and writes a folder for an auditor."""
