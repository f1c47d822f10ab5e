-- Issued decisions stay as they were recorded. Rows with one of the changes to take come from the new run.
SELECT * FROM {published} AS published
WHERE NOT EXISTS (SELECT 1 FROM {changes} AS c WHERE c.id = published.id AND c.change IN ({taken}))
UNION ALL
SELECT * FROM {again} AS again
WHERE EXISTS (SELECT 1 FROM {changes} AS c WHERE c.id = again.id AND c.change IN ({taken}))
