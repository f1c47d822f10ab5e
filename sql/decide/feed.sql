-- The feed: the columns of a record that downstream systems see.
SELECT id, decision, version, CAST({revision} AS INTEGER) AS revision FROM {record} AS record
