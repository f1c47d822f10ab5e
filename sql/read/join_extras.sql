-- Each recorded row with further columns from the source that it was decided from.
SELECT {columns}, s.join_key IS NOT NULL AS is_in_source{found}
FROM {rows} AS r
LEFT JOIN (SELECT CAST({key} AS VARCHAR) AS join_key, {day} AS day{extras} FROM {source} AS source) AS s
    ON r.id = s.join_key AND {same_day}
