-- For each place, its people and their sums of each probability q and of each product of two different ones.
SELECT place, count(*) AS row_count, sum(weight) AS people, {estimated} AS estimated, {sums}
FROM {rows} AS r
WHERE q0 IS NOT NULL AND weight > 0
GROUP BY place
