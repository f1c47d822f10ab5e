-- A user's list of overrides, in the order of its lines. Text that is missing is empty.
SELECT
    {file} AS file, {line} AS line, CAST({id} AS VARCHAR) AS id, {day} AS day, {decision} AS decision,
    {reason} AS reason, {notice} AS notice, {by} AS who
FROM {source} AS source
ORDER BY 1, 2
