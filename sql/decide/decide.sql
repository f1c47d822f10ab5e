-- A predictor in SQL. `rule_number` is a row's rule, and NULL where the row is held.
-- The coin is drawn only where chance decides.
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
