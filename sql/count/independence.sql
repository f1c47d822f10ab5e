-- The sums behind Kish's design effect, by group and cell, for each window of dates: the rows' weight, and the sum of
-- each row's weight times the total weight of its person.
-- A row with no person is a person of its own.
SELECT {groups}, cell, {sums}
FROM (
    SELECT parts.*, {totals}
    FROM (
        SELECT {groups}, cell, person, max(weight) AS heaviest, {parts}
        FROM (SELECT {groups}, {person} AS person, day, weight, {cell} AS cell FROM {rows} AS r) AS placed
        GROUP BY {groups}, cell, person
    ) AS parts
) AS persons
GROUP BY {groups}, cell
