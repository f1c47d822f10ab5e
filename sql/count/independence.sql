-- By group and cell, for each window: the weight, and the weight times that of its whole person.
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
