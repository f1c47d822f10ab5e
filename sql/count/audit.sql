-- People by group, version, month, label, decision and coarse band of score: all that an audit's rates rest on.
-- Labels: 0 unfavorable, 1 favorable, 2 none, 3 not final yet. Decisions: 0 declined, 1 accepted, 2 held.
SELECT
    {groups}, version, period, label_code, decision_code, held, band,
    min(day) AS first_day,
    max(day) AS last_day,
    count(*) AS row_count,
    {people} AS people,
    {above_median} AS above_median,
    {predicted} AS predicted,
    {expected} AS expected,
    {by_chance} AS by_chance
FROM (
    SELECT
        r.*,
        CAST(date_trunc('month', day) AS DATE) AS period,
        {label_code} AS label_code,
        coalesce(decision, 2) AS decision_code,
        {band} AS band
    FROM {rows} AS r
) AS placed
GROUP BY {groups}, version, period, label_code, decision_code, held, band
LIMIT {most}
