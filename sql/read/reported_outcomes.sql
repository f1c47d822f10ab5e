-- An outcomes table under fixed names, without the rows that were not known yet.
SELECT {key} AS join_key, {day} AS day, {known_on} AS known_on, {label} AS label
FROM {outcomes} AS outcomes
WHERE {in_window} AND {is_known}
