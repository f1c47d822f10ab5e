-- How two conventions for numbers or dates fare on a text column, and where they disagree.
WITH spelled AS (
    SELECT {column} AS written, count(*) AS row_count, {first} AS one, {second} AS other
    FROM {rows} AS r
    WHERE NOT {is_missing}
    GROUP BY {column}
)
SELECT
    CAST(coalesce(sum(CASE WHEN one IS NULL THEN row_count END), 0) AS BIGINT) AS first_unread,
    CAST(coalesce(sum(CASE WHEN other IS NULL THEN row_count END), 0) AS BIGINT) AS second_unread,
    min(CASE WHEN one IS NULL THEN written END) AS first_example,
    min(CASE WHEN other IS NULL THEN written END) AS second_example,
    min(CASE WHEN one <> other THEN written END) AS differs
FROM spelled
