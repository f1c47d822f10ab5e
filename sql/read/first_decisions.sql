-- Scored rows with their propensity: the probability of having an outcome seen, where only the accepted get one.
-- A person's coin is fixed, so only their first decision was a random draw; later rows are left out.
-- A row that fairops did not decide has a propensity of 1 if it has a label, and of 0 otherwise.
-- An outcome that was seen only because a person overruled the rule's decline was not drawn by the rule, and is left
-- out. Someone whom a person declined against the rule could have no outcome.
WITH decided AS (
    SELECT
        id, day,
        CASE WHEN decision = 1 AND override = 0 THEN 0 ELSE probability END AS probability,
        CASE WHEN override = 0 THEN 0 ELSE decision END AS decision,
        row_number() OVER (PARTITION BY person ORDER BY day, id) AS nth
    FROM {records} AS records
    WHERE held IS NULL
),
matchable AS (
    SELECT d.*, row_number() OVER (PARTITION BY id ORDER BY day) AS nth_of_id FROM decided AS d
)
SELECT
    r.id, r.person, r.day, r.score, r.weight, r.model, {groups}{extras},
    CASE WHEN d.id IS NULL OR d.decision = 1 THEN r.label END AS label,
    CASE WHEN d.id IS NOT NULL THEN d.probability WHEN r.label IS NULL THEN 0 ELSE 1 END AS propensity
FROM {rows} AS r
LEFT JOIN matchable AS d ON CAST(r.id AS VARCHAR) = d.id AND {same_decision}
WHERE d.id IS NULL OR d.nth = 1
