-- A published record, extended from a new run of the same night. Rows whose kind of change is among those taken
-- come from the new run. All other decisions stay as they were recorded.
SELECT {columns} FROM {published} AS published
WHERE NOT EXISTS (SELECT 1 FROM {changes} AS c WHERE c.id = published.id AND c.change IN ({taken}))
UNION ALL
SELECT {columns} FROM {again} AS again
WHERE EXISTS (SELECT 1 FROM {changes} AS c WHERE c.id = again.id AND c.change IN ({taken}))
