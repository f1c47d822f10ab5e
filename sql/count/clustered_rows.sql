-- Each row with `cluster`, the whole weight of its person, as count/independence.sql defines it.
-- A row with no person is a person of its own.
SELECT r.*, CASE WHEN person IS NULL THEN {alone} ELSE {whole_person} END AS cluster
FROM {rows} AS r
