-- A user's table as the rows that decide.sql takes. g0, g1, ... are protected values with their spelling folded.
SELECT id, person, {score} AS score, {rule_number} AS rule_number
FROM (
    SELECT {id} AS id, {person} AS person, {number} AS written_score {folded}
    FROM {table} AS source
) AS folded
