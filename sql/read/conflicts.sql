-- Rows whose join found answers that disagree. Each has its id in `conflict`.
SELECT count(conflict) AS row_count, min(conflict) AS example FROM {rows} AS r
