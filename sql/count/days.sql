-- Rows by date and upstream model.
SELECT day, model, count(*) AS row_count FROM {rows} AS r GROUP BY day, model
