-- People by night, group, band of score, label and decision. A NULL decision is a held row.
SELECT day, {groups}, band, label, decision, {people} AS people
FROM (SELECT day, {groups}, weight, decision, {label} AS label, {band} AS band FROM {rows} AS r) AS placed
GROUP BY day, {groups}, band, label, decision
