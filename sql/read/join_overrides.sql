-- Recorded rows with `override`: the decision that a person made in place of the rule's, or NULL if nobody did.
SELECT r.*, o.override
FROM {rows} AS r
LEFT JOIN {overrides} AS o ON r.id = o.id AND r.day = o.day
