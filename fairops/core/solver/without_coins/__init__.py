"""Finds the best rule that needs no coin, among all thresholds and not only the corners of the hulls.

`branch_and_bound.py` finds one threshold for each group, among those of `choices.py`. `group_blind.py` finds one for
everyone. Both read the settings through `constraints.py`.
"""
