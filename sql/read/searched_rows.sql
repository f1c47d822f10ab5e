-- The rows of a search for alternatives, each with its cell, which is its combination of protected values.
-- `draw` is a hash of the person from 0 to 2^31 - 2: a linear step and a square, modulo the prime 2^31 - 1.
-- It is whole-number arithmetic within 64 bits, so every engine gives the same. An odd draw is held out.
SELECT cell, label, step, weight, cluster, mixed * mixed % 2147483647 AS draw, {scores}
FROM (
    SELECT cell, label, step, weight, {cluster} AS cluster, {scores},
        (CAST({key} AS BIGINT) % 2147483647 * 1583458089 + 1013904223) % 2147483647 AS mixed
    FROM (
        SELECT r.*, cells.cell
        FROM {rows} AS r
        JOIN (VALUES {cells}) AS cells ({groups}, cell) ON {same_spelling}
    ) AS placed
) AS keyed
