-- How each id's row differs between the published record and the same night decided again.
SELECT
    coalesce(published.id, again.id) AS id,
    published.decision AS before,
    again.decision AS after,
    CASE
        WHEN published.id IS NULL THEN 'added'
        WHEN again.id IS NULL THEN 'withdrawn'
        WHEN published.decision IS NULL AND again.decision IS NOT NULL THEN 'released'
        WHEN published.decision IS DISTINCT FROM again.decision THEN 'flipped'
        WHEN {inputs_differ} THEN 'restated'
    END AS change
FROM {published} AS published
FULL JOIN {again} AS again ON published.id = again.id
