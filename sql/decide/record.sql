-- Turns decided rows into a night's record. `held` is the reason why a row has no decision.
SELECT
    CAST(id AS VARCHAR) AS id,
    score,
    {groups},
    probability,
    coin,
    decision,
    CASE
        WHEN group_held IS NOT NULL THEN group_held
        WHEN score IS NULL THEN 'unusable_score'
        WHEN person IS NULL THEN 'missing_person'
    END AS held,
    CAST({person} AS VARCHAR) AS person,
    CAST({weight} AS DOUBLE) AS weight{reasons},
    CAST({version} AS INTEGER) AS version
FROM {decided} AS decided
