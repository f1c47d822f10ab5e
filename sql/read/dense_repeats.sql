-- How many rows repeat an earlier row's whole number, found with one bit for each number in their range. DuckDB only.
SELECT count({column}) - bit_count(bitstring_agg({column}, {low}, {high})) AS repeats FROM {rows} AS r
