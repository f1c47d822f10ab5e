-- Each row with its one label. Outcomes that agree count once, a later one corrects an earlier one,
-- and two that disagree on the same day are a conflict.
WITH reported AS (
    SELECT {key} AS join_key, {day} AS day, {known_on} AS known_on, {label} AS label
    FROM {outcomes} AS outcomes
    WHERE {in_window}
),
latest AS (
    SELECT
        join_key,
        day,
        max(CASE WHEN label = 1 THEN known_on END) AS favorable_on,
        max(CASE WHEN label = 0 THEN known_on END) AS unfavorable_on
    FROM reported
    WHERE label IS NOT NULL {only_these_rows}
    GROUP BY join_key, day
)
SELECT
    {columns},
    CASE
        WHEN o.favorable_on IS NOT NULL AND (o.unfavorable_on IS NULL OR o.favorable_on > o.unfavorable_on) THEN 1
        WHEN o.unfavorable_on IS NOT NULL THEN 0
    END AS label,
    o.favorable_on = o.unfavorable_on AS conflict
FROM {rows} AS r
LEFT JOIN latest AS o ON {row_key} = o.join_key AND {same_day}
