-- People by group, part of the audit, label and decision, with the codes of count/audit.sql.
SELECT {groups}{keys}, label_code, decision_code, {people} AS people, {clustered} AS clustered
FROM (
    SELECT
        r.*,
        CAST(date_trunc('month', day) AS DATE) AS period,
        {label_code} AS label_code,
        coalesce({decision}, 2) AS decision_code
    FROM {rows} AS r
) AS placed
GROUP BY {groups}{keys}, label_code, decision_code
LIMIT {most}
