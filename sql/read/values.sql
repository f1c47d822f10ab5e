-- The distinct values of a column that should have only a few.
SELECT DISTINCT {column} AS value FROM {rows} AS r LIMIT {most}
