-- A record's rows by the reason they were held; NULL for the decided.
SELECT held, count(*) AS row_count, count(CASE WHEN decision THEN 1 END) AS accepted, count(coin) AS randomized
FROM {record} AS record
GROUP BY held
