-- How many rows were joined to values that disagree, and the id of one. Only such rows have an id in `conflict`.
SELECT count(conflict) AS row_count, min(conflict) AS example FROM {rows} AS r
