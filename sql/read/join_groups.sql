-- Each row with its person's protected values. Rows that agree count once; others are a conflict.
WITH stated AS (
    SELECT {key} AS join_key, {groups} FROM {people} AS people
),
agreed AS (
    SELECT join_key, {agreed}, {conflict} AS conflict
    FROM stated
    WHERE join_key IN (SELECT {row_key} FROM {rows} AS r)
    GROUP BY join_key
)
SELECT
    {columns}, {found},
    CASE WHEN p.conflict THEN coalesce(CAST(r.id AS VARCHAR), CAST(r.person AS VARCHAR)) END AS conflict
FROM {rows} AS r
LEFT JOIN agreed AS p ON {row_key} = p.join_key
