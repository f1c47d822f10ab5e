"""The worked example of the binning module, with its two tables read from the docstring itself."""

import re

import numpy as np
import pytest

from fairops.core.counts import Levels
from fairops.core.fit import binning

BINS = int(re.search(r"`bins = (\d+)`", binning.__doc__)[1])


def read_row(name):
    row = re.search(rf"^ +{name} +([\d. ]+)$", binning.__doc__, re.MULTILINE)[1]
    return np.array(row.split(), dtype=float)


def read_bins():
    """Return a row for each bin: its start and end, its lowest and highest score, and its people."""
    rows = re.findall(r"^ +\[(\S+), (\S+)\) +(\S+) +(\S+) +(\d+)$", binning.__doc__, re.MULTILINE)
    return np.array(rows, dtype=float)


def count_in_cells(width):
    """Return the example's people as an engine would count them, in cells of this width."""
    exact = Levels.of(read_row("score"), favorable=read_row("people"), unfavorable=0)
    cells = np.trunc(exact.best / width)
    return exact.join_neighbours(cells[1:] != cells[:-1])


def halve(start, end):
    """Return the example's bins within an interval, by their definition."""
    inside = (start <= read_row("score")) & (read_row("score") < end)
    people = read_row("people")
    if inside.sum() == 1 or people[inside].sum() <= people.sum() / BINS:
        return [[start, end]]
    middle = (start + end) / 2
    return halve(start, middle) + halve(middle, end)


def test_halving_gives_the_intervals_of_the_example():
    assert read_row("people").sum() == 16
    assert halve(0, 1) == read_bins()[:, :2].tolist()


@pytest.mark.parametrize("width", [0.125, 0.0625, 2**-20])
def test_any_grid_that_is_fine_enough_joins_into_the_bins_of_the_example(width):
    cells = count_in_cells(width)
    assert not binning.mark_wide_cells(cells, BINS).any()
    bins = binning.join_into_bins(cells, BINS)
    assert np.c_[bins.worst, bins.best, bins.people][::-1].tolist() == read_bins()[:, 2:].tolist()


def test_two_cells_of_width_a_quarter_are_too_wide():
    cells = count_in_cells(0.25)
    wide = cells.take(binning.mark_wide_cells(cells, BINS))
    assert np.c_[wide.worst, wide.best].tolist() == [[0.8, 0.9], [0.55, 0.7]]
