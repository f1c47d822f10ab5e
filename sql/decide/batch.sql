-- The rows to decide. `spelling` numbers each way that the batch writes a group.
SELECT {columns}, r.score, s.spelling
FROM {rows} AS r
JOIN (VALUES {spellings}) AS s (spelling, {groups}) ON {same_groups}
