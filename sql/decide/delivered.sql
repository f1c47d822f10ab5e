-- A night's rows of the decisions table: the feed's columns, with people's decisions in place of the rule's.
SELECT id, coalesce(override, decision) = 1 AS decision, version, CAST({revision} AS INTEGER) AS revision
FROM {rows} AS r
