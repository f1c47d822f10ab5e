-- How many of a date's ids its record does not hold.
SELECT count(r.id) AS late
FROM {rows} AS r
LEFT JOIN {record} AS published ON CAST(r.id AS VARCHAR) = published.id
WHERE published.id IS NULL
