-- For each window, the sum and the sum of squares of each person's total weight. Their ratio is how many
-- counted people make one independent one: scoring someone again, or weighting them, is no new evidence.
SELECT {groups}, label, {sums}
FROM (
    SELECT {groups}, label, {totals}
    FROM (SELECT {groups}, person, day, weight, {label} AS label FROM {rows} AS r) AS weighted
    GROUP BY {groups}, label, person
) AS persons
GROUP BY {groups}, label
