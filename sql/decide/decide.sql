-- Adds to each row its probability of acceptance, its coin and its decision.
-- `rule_number` is a row's rule, and NULL where the row is held. The coin is a number in [0, 1): 52 bits of a hash
-- of the salt and the person, divided by 2^52. It is drawn only where the probability is neither 0 nor 1.
SELECT
    drawn.*,
    CASE WHEN coin IS NULL THEN probability > 0 ELSE coin < probability END AS decision
FROM (
    SELECT
        rated.*,
        CASE WHEN probability > 0 AND probability < 1
            THEN CAST(coin_bits(CAST($salt AS VARCHAR) || ':' || person) AS DOUBLE) / CAST(4503599627370496 AS DOUBLE)
        END AS coin
    FROM (
        SELECT placed.*, CASE WHEN score IS NOT NULL AND person IS NOT NULL THEN {probability} END AS probability
        FROM {rows} AS placed
    ) AS rated
) AS drawn
