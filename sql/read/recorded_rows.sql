-- One night's record under the names that every other query reads.
SELECT
    id, coalesce(person, id) AS person, {day} AS day, score, coalesce(weight, 1) AS weight,
    person IS NOT NULL AS has_person, CAST(decision AS INTEGER) AS decision,
    probability, coin, CAST(held AS VARCHAR) AS held, version, {groups}
FROM {record} AS record
