-- One CSV file with every cell as text, so that 007 and a late 0.4 survive. A ragged row is an error.
-- Empty rows go, and so do headers repeated by joining files end to end.
SELECT {columns}
FROM read_csv(
    {path}, auto_detect = false, header = false, skip = {header_line}, columns = {{{cells}}},
    delim = {separator}, quote = '"', escape = {escape}, nullstr = [{nulls}], hive_partitioning = false
)
WHERE ({has_text}) AND ({is_no_header}) AND ({is_one_row})
