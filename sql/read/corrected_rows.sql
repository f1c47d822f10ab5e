-- Each row with its corrected weights h = q + H z, where z is its probabilities q less the mean of its place.
-- A row whose place is not among those that were counted has nothing to be compared with, and keeps q.
SELECT centred.*, {weights}
FROM (
    SELECT r.*, {distances}
    FROM {rows} AS r
    LEFT JOIN (SELECT place, {scale} AS scale, {means} FROM {places} AS p) AS p ON r.place = p.place
) AS centred
