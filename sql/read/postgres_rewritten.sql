-- How many of the tables that this transaction has locked were truncated, rewritten or made after its snapshot.
-- To the snapshot such a table is empty. pg_class is read as of the snapshot, and the function as of now.
SELECT count(*)
FROM pg_catalog.pg_locks
LEFT JOIN pg_catalog.pg_class ON pg_class.oid = relation
WHERE pid = pg_backend_pid()
    AND relation >= 16384
    AND pg_relation_filenode(relation) IS NOT NULL
    AND relkind IS DISTINCT FROM 'i'
    AND relfilenode IS DISTINCT FROM pg_relation_filenode(relation)
