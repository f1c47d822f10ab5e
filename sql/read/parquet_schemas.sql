-- Every element of each file's schema, depth first. DuckDB only.
-- INT96 timestamps, and those annotated in the way that came before logical types, are instants in UTC.
-- Spark reads them so, and DuckDB as if they had no zone.
SELECT
    file_name,
    name,
    coalesce(num_children, 0),
    coalesce(duckdb_type, ''),
    coalesce(duckdb_type LIKE 'TIMESTAMP%' AND duckdb_type NOT LIKE '%ZONE' AND num_children IS NULL, FALSE)
        AND logical_type IS NULL
FROM parquet_schema([{paths}])
ORDER BY file_name, column_id
