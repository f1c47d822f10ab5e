-- Each row with its label. The outcomes have at most one row for each key, so none is multiplied.
SELECT {columns}, o.label
FROM {rows} AS r
LEFT JOIN {outcomes} AS o ON {row_key} = o.join_key AND {same_day}
