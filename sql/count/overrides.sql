-- People whom a person decided, by group, label, the rule's decision and that person's. The codes are audit.sql's.
SELECT {groups}, label_code, decision_code, override, {people} AS people, {individuals} AS individuals
FROM (
    SELECT
        r.*,
        {label_code} AS label_code,
        coalesce(decision, 2) AS decision_code
    FROM {rows} AS r
    WHERE override IS NOT NULL
) AS placed
GROUP BY {groups}, label_code, decision_code, override
