-- A user's table as the rows that decide.sql takes. g0, g1, ... are protected values with their spelling folded.
-- Rows that share an id, or have none or a rounded one, get no rule: their decisions could not be told apart.
SELECT
    id, person, {score} AS score,
    CASE WHEN count(id_text) OVER (PARTITION BY id_text) = 1 THEN {rule_number} END AS rule_number
FROM (
    SELECT {id} AS id, CASE WHEN {is_rounded} THEN NULL ELSE {id_text} END AS id_text,
        {person} AS person, {number} AS written_score {folded}
    FROM {table} AS source
) AS folded
