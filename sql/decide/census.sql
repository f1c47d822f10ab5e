-- What a batch holds, before any of it is decided.
SELECT {groups}, model, count(*) AS row_count
FROM {rows} AS r
GROUP BY {groups}, model
LIMIT {most}
