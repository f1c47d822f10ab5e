-- For each file, how well each convention for numbers or dates reads a text column. `differs` is a value that two
-- conventions read differently. For each convention, `unread` counts the values it cannot read and `examples` has one.
-- DuckDB only.
WITH spelled AS (
    SELECT {file} AS fairops_file, {column} AS written, count(*) AS row_count, {readings}
    FROM {rows} AS r
    WHERE NOT {is_missing}
    GROUP BY 1, {column}
)
SELECT
    fairops_file AS file,
    min(written) FILTER (least({values}) <> greatest({values})) AS differs,
    [{unread}] AS unread,
    [{examples}] AS examples
FROM spelled
GROUP BY fairops_file
