-- How many people have a label, by group, date and band of score.
SELECT {groups}, day, band, {people} AS people, {labelled} AS labelled
FROM (SELECT r.*, {band} AS band FROM {rows} AS r WHERE score IS NOT NULL) AS placed
GROUP BY {groups}, day, band
