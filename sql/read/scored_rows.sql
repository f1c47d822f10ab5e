-- A user's table under the names that every other query reads.
SELECT
    {id} AS id,
    {person} AS person,
    {day} AS day,
    CAST({score} AS DOUBLE) AS score,
    {weight} AS weight,
    {model} AS model,
    {decision} AS decision,
    {label} AS label,
    {groups}{extras},
    {file} AS file,
    {line} AS line
FROM {source} AS source
