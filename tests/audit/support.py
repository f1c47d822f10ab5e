"""Reading an audit's result and its folder."""

import csv
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import polars as pl

from tests.support import people

HOSTILE = [
    "<script>document.title='ran'</script>",
    "=1+1",
    "o'brien\"; --",
    "@SUM(A1)",
    "{{ 7 * 7 }} {rows}",
    '"><img src=x onerror=alert(1)>',
]


def rows_of(result, *by):
    """A table's rows by group name; the last table if no columns are given."""
    table = next(each for each in result["tables"] if each["by"] == list(by)) if by else result["tables"][-1]
    return {" / ".join(row["group"].values()): row for row in table["rows"]}


def sheet(result, name):
    with (Path(result["folder"]) / name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def said(result):
    return " ".join([*(finding["text"] for finding in result["findings"]), *result["notes"]])


def many_groups(count, rows):
    sizes = 1 / np.arange(3, count + 3)
    names = [f"Group {n}" if n % 7 else f"A group with a very long name, number {n}" for n in range(count)]
    return people(rows, shares=dict(zip(names, sizes / sizes.sum(), strict=True)))


def selections(site, counts, groups=("group",)):
    """Decisions made elsewhere, with no score or outcome, from (*group, selected, applicants)."""
    rows = [(*group, index < selected) for *group, selected, applicants in counts for index in range(applicants)]
    site.write("scores/a.parquet", pl.DataFrame(rows, schema=[*groups, "hired"], orient="row"))
    scores = {"id": None, "date": None, "score": None, "decision": "hired", "groups": list(groups)}
    return site.configure(scores=scores, outcomes=None)


class Html(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(Path(result["report"]).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data
