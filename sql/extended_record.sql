-- Issued decisions stay as they were recorded. Late rows, and held rows now decided, join them.
SELECT * FROM {published} AS published
WHERE NOT EXISTS (SELECT 1 FROM {changes} AS c WHERE c.id = published.id AND c.change = 'released')
UNION ALL
SELECT * FROM {again} AS again
WHERE EXISTS (SELECT 1 FROM {changes} AS c WHERE c.id = again.id AND c.change IN ('added', 'released'))
