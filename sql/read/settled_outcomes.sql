-- One label for each key, from its latest rows. Outcomes that agree count once, a later row corrects an earlier one
-- or takes it back, and two outcomes that disagree on the latest day are a conflict.
SELECT
    join_key,
    day,
    latest_on AS known_on,
    CASE WHEN favorable_on = latest_on THEN 1 WHEN unfavorable_on = latest_on THEN 0 END AS label,
    favorable_on = latest_on AND unfavorable_on = latest_on AS conflict
FROM (
    SELECT
        join_key,
        day,
        max(known_on) AS latest_on,
        max(CASE WHEN label = 1 THEN known_on END) AS favorable_on,
        max(CASE WHEN label = 0 THEN known_on END) AS unfavorable_on
    FROM {reported} AS reported
    WHERE {is_needed}
    GROUP BY join_key, day
) AS latest
