-- People by cell, half, label, step of the rule in use and band of score, for every candidate score in one scan.
-- Each score's key is one whole number that holds all of those, and the score's own number, as digits.
-- `clustered` is the sum behind the design effect: each row's weight times the whole weight of its person.
SELECT coalesce({keys}, -1) AS place, {people} AS people, {clustered} AS clustered{sums}
FROM (
    SELECT weight, cluster{carried}, {key_columns}
    FROM (
        SELECT r.*, CAST(((cell * 2 + draw % 2) * 3 + coalesce(label, 2)) * {steps} + step AS BIGINT) * {stride} AS stratum
        FROM {rows} AS r
    ) AS stratified
) AS keyed
GROUP BY GROUPING SETS ({sets})
