-- How many of a table's first rows there are, and how many of those repeat an earlier row's value. DuckDB only.
SELECT count(*) AS size, count({column}) - count(DISTINCT {column}) AS repeats
FROM (SELECT {column} FROM {rows} AS r LIMIT {most}) AS r
