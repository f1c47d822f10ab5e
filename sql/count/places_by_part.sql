-- For each part of an audit, such as a segment, the sums of count/places.sql, with each place by its share in that part.
SELECT {keys}, {sums}
FROM (
    SELECT {keys}, place, sum(weight) AS own
    FROM (SELECT {key_columns}, {place} AS place, weight FROM {rows} AS r WHERE {has_probabilities}) AS keyed
    GROUP BY {keys}, place
) AS shares
JOIN {places} AS p ON shares.place = p.place
GROUP BY {keys}
