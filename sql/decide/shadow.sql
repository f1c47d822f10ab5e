-- Counts by group the people whom a shadow version would treat the same as the live one does, better, or worse.
SELECT
    {groups},
    count(*) AS compared,
    count(CASE WHEN shadow.decision = live.decision THEN 1 END) AS same,
    count(CASE WHEN shadow.decision > live.decision THEN 1 END) AS gain,
    count(CASE WHEN shadow.decision < live.decision THEN 1 END) AS lose,
    count(CASE WHEN shadow.decision IS NULL OR live.decision IS NULL THEN 1 END) AS held_by_either
FROM {shadow} AS shadow
JOIN {live} AS live ON shadow.id = live.id
GROUP BY {groups}
