"""The exact optimum under a criterion and side constraints, by one linear program."""
