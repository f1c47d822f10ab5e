"""Finds the exact optimum under a criterion and side constraints, by one linear program.

Start at `optimum.py`, which runs the rest. `column_generation.py` explains the method, `master_problem.py` holds the
linear program, `side_constraints.py` adds its floors and caps, and `chords.py` makes the result need the fewest coins.
Where coins are forbidden, a search in `without_coins/` takes the program's place.
"""
