-- One score in about a thousand bins of equally many people. Equal scores share a bin.
-- Bins are also cut where the score, read from either end, accepts as many people as the rule in use does.
-- Outcomes are those of the choosing half only. Running totals are decimals, which add up alike on every engine.
SELECT
    max(score) AS highest, min(score) AS lowest, CAST(sum(row_count) AS DOUBLE) AS row_count,
    CAST(sum(people) AS DOUBLE) AS people, CAST(sum(accepted) AS DOUBLE) AS accepted,
    CAST(sum(favorable) AS DOUBLE) AS favorable, CAST(sum(unfavorable) AS DOUBLE) AS unfavorable
FROM (
    SELECT
        by_score.*,
        CAST(sum(people) OVER (ORDER BY score) AS DOUBLE) - CAST(people AS DOUBLE) / 2 AS below,
        CAST(sum(people) OVER () AS DOUBLE) AS everyone,
        CAST(sum(accepted) OVER () AS DOUBLE) AS all_accepted
    FROM (
        SELECT
            {score} AS score, count(*) AS row_count, sum({weight}) AS people, sum({accepted}) AS accepted,
            sum(CASE WHEN draw % 2 = 0 AND label = 1 THEN {weight} ELSE 0 END) AS favorable,
            sum(CASE WHEN draw % 2 = 0 AND label = 0 THEN {weight} ELSE 0 END) AS unfavorable
        FROM {rows} AS r
        WHERE {score} IS NOT NULL
        GROUP BY {score}
    ) AS by_score
) AS ranked
GROUP BY floor(below / everyone * 1000), below < all_accepted, below < everyone - all_accepted
