-- The rows under audit in one shape, whoever decided them. A label that is not final yet is left out.
SELECT
    {groups}{extras}, day, weight,
    {person} AS person,
    {score} AS score,
    CASE WHEN {final} THEN {label} END AS label,
    {decision} AS decision,
    {held} AS held,
    {version} AS version,
    {probability} AS probability
FROM {rows} AS r
