-- The type of each of these expressions, with domains followed down to what they are made of. PostgreSQL only.
WITH RECURSIVE types AS (
    SELECT position, CAST(type AS oid) AS type
    FROM (SELECT ARRAY[{types}] AS found FROM {shape}) AS listed, unnest(found) WITH ORDINALITY AS u (type, position)
    UNION ALL
    SELECT position, typbasetype FROM types JOIN pg_catalog.pg_type ON pg_type.oid = type WHERE typtype = 'd'
)
SELECT format_type(type, NULL)
FROM types JOIN pg_catalog.pg_type ON pg_type.oid = type
WHERE typtype <> 'd'
ORDER BY position
