-- How many of a record's rows there are for each reason for being held. The reason is NULL for rows that were decided.
SELECT held, count(*) AS row_count, count(CASE WHEN decision THEN 1 END) AS accepted, count(coin) AS randomized
FROM {record} AS record
GROUP BY held
