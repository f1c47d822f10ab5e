-- What downstream systems see of a record.
SELECT id, decision, version, CAST({revision} AS INTEGER) AS revision FROM {record} AS record
