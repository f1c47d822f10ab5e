-- A batch's rows, each with its group's rule and the protected values to record.
-- Both are looked up by `spelling`, which numbers each way that the batch writes a group.
SELECT b.id, CAST(b.{person} AS VARCHAR) AS person, b.score, {weight} AS weight{reasons}, p.*
FROM {batch} AS b
JOIN (VALUES {placements}) AS p (spelling, rule_number, group_held, {groups}) ON b.spelling = p.spelling
