-- Where the first of some faulty rows is.
SELECT file, line FROM {rows} AS r ORDER BY file, line LIMIT 1
