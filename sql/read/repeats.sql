-- How many rows repeat an earlier row's value.
SELECT count({column}) - count(DISTINCT {column}) AS repeats FROM {rows} AS r
