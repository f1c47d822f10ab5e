-- How many people have rows in different groups on one date, with weights that add up to 1, or to 100 percent.
SELECT count(*) AS people
FROM (
    SELECT sum(weight) AS total, max(weight) AS heaviest
    FROM {rows} AS r
    WHERE {key} IS NOT NULL
    GROUP BY {key}, day
    HAVING {groups_differ}
) AS split
WHERE (abs(total - 1) < 0.03 OR abs(total - 100) < 3) AND heaviest < total
