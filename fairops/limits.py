"""The least cell size, and limits far above real use. Input past one of those is almost always a wrong column."""

# Nothing outside restricted/ describes the decisions, scores or outcomes of fewer people than this.
LEAST_CELL = 10

MAX_GROUPS = 2_000
MAX_GROUP_SPELLINGS = 20_000
MAX_ESTIMATED_GROUPS = 24  # combinations of the groups that are known only as probabilities
MAX_SEGMENTS = 20_000
MAX_CONTROLS = 20
MAX_CONTROL_LEVELS = 500  # of all categorical controls together
MAX_GROUPS_IN_MODEL = 200  # a table with more has no adjusted figures
MAX_SCORE_BINS = 1_000
MAX_WEIGHT = 1e12
MAX_DATES_IN_RANGE = 10_000
