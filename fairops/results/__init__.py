"""What each command returns. `--json` prints it, and the methods of `Project` return it.

These are TypedDicts, so a result is a plain dict that `json.dumps` takes, and a type checker knows every key. Users'
scripts depend on the keys. Dates and times are ISO 8601 text, and numbers of people can have fractions where rows have
weights. `fairops/schemas/results.json` is generated from these types.
"""
