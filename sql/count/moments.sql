-- For each cell of a regression, its people and the sums of its numbers and of their products.
-- The numbers v0, v1, ... are centred and scaled, and `band` is a narrow band of their joint effect.
SELECT {keys}, code, {sums}
FROM (
    SELECT scaled.*, {band} AS band
    FROM (SELECT {columns}, {code} AS code FROM {rows} AS r WHERE {condition}) AS scaled
) AS banded
GROUP BY {keys}, code, band
LIMIT {most}
