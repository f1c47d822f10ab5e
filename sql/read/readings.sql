-- For each file, how several conventions for numbers or dates fare on a text column, and where they disagree.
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
