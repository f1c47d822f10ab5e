-- A batch's rows, each with the rule and the recorded values of its spelling.
SELECT b.id, CAST(b.{person} AS VARCHAR) AS person, b.score, {weight} AS weight, p.*
FROM {batch} AS b
JOIN (VALUES {placements}) AS p (spelling, rule_number, group_held, {groups}) ON b.spelling = p.spelling
