-- Each person's newest row: scoring someone again is no new evidence.
SELECT id, person, day, score, weight, decision, {groups} {label}
FROM (
    SELECT r.*, row_number() OVER (PARTITION BY person ORDER BY day DESC, id) AS nth FROM {rows} AS r
) AS ranked
WHERE nth = 1 OR person IS NULL
