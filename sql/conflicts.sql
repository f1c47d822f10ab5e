-- Rows whose join found answers that disagree.
SELECT count(*) AS row_count, min(CAST(id AS VARCHAR)) AS example FROM {rows} AS r WHERE conflict
