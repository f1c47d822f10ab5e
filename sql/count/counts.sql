-- People by group, score cell and label. A cell is one score, or a bin with its real lowest and highest.
-- Rows without a usable score fall in a cell whose ends are NULL.
SELECT
    {groups},
    min(score) AS lowest,
    max(score) AS highest,
    count(*) AS row_count,
    {favorable} AS favorable,
    {unfavorable} AS unfavorable,
    CAST({unlabelled} AS DOUBLE) AS unlabelled,
    CAST({chance} AS DOUBLE) AS chance
FROM (SELECT r.*, {cell} AS cell FROM {rows} AS r) AS placed
GROUP BY {groups}, cell
