-- People by group, score cell and label. A cell is one score, or a bin with its real lowest and highest.
-- Rows without a usable score fall in a cell whose ends are NULL.
-- propensity_sum adds up the people's probabilities of having their outcome seen, and is NULL if not asked for.
SELECT
    {groups},
    min(score) AS lowest,
    max(score) AS highest,
    count(*) AS row_count,
    {favorable} AS favorable,
    {unfavorable} AS unfavorable,
    CAST({unlabelled} AS DOUBLE) AS unlabelled,
    CAST({propensity_sum} AS DOUBLE) AS propensity_sum
FROM (SELECT r.*, {cell} AS cell FROM {rows} AS r) AS placed
GROUP BY {groups}, cell
