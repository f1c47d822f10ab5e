-- One label for each key. Outcomes that agree count once, a later one corrects an earlier one,
-- and two that disagree on the same day are a conflict.
SELECT
    join_key,
    day,
    CASE WHEN unfavorable_on IS NULL OR favorable_on > unfavorable_on THEN 1 ELSE 0 END AS label,
    favorable_on = unfavorable_on AS conflict
FROM (
    SELECT
        join_key,
        day,
        max(CASE WHEN label = 1 THEN known_on END) AS favorable_on,
        max(CASE WHEN label = 0 THEN known_on END) AS unfavorable_on
    FROM {reported} AS reported
    WHERE label IS NOT NULL AND {is_needed}
    GROUP BY join_key, day
) AS latest
