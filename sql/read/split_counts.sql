-- Rows that each count many people, split between the halves about as a coin for each person would split them.
-- Three uniform digits of the draw add up to a nearly normal number. The last bit of the new draw is the half.
SELECT cell, label, step, cluster, {scores}, draw - draw % 2 + half AS draw,
    CASE WHEN half = 1 THEN held_out ELSE weight - held_out END AS weight
FROM (
    SELECT r.*, greatest(0, least(weight, floor(
        weight / 2 + sqrt(weight) * (draw % 1009 + draw % 1013 + draw % 1019 - 1519) / 1014 + 0.5
    ))) AS held_out
    FROM {rows} AS r
) AS drawn
CROSS JOIN (VALUES (0), (1)) AS halves (half)
