-- The decisions that people made on one night, and have not replaced or undone.
SELECT id, {day} AS day, CAST(decision AS INTEGER) AS override FROM {overrides} AS overrides WHERE stands
