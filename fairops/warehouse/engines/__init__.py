"""DuckDB, PostgreSQL and Spark, behind one interface."""
