-- Counts the rows of a batch that an earlier night's record does not hold with the same score.
SELECT count(*) AS new_rows
FROM {rows} AS r
LEFT JOIN {record} AS earlier ON CAST(r.id AS VARCHAR) = earlier.id
WHERE earlier.id IS NULL OR r.score IS DISTINCT FROM earlier.score
