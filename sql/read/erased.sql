-- The people whose keyed hash is among those of the erased.
SELECT DISTINCT person, token
FROM (SELECT CAST(person AS VARCHAR) AS person, coin_bits({key} || CAST(person AS VARCHAR)) AS token FROM {rows} AS r) AS hashed
WHERE token IN ({tokens})
