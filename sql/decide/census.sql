-- Counts a batch's rows by protected values and upstream model, before any of it is decided.
SELECT {groups}, model, count(*) AS row_count
FROM {rows} AS r
GROUP BY {groups}, model
LIMIT {most}
