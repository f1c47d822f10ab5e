-- For each night, the date on which the last of its labels was reported.
SELECT day, max(known_on) AS known_on FROM {rows} AS r GROUP BY day
