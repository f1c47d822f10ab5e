"""Simulated applicants for the audit's further analyses."""

import numpy as np
import polars as pl
from scipy.special import expit

# Admitted and applicants, men then women (Bickel, Hammel and O'Connell, 1975).
BERKELEY = {
    "A": [(512, 825), (89, 108)],
    "B": [(353, 560), (17, 25)],
    "C": [(120, 325), (202, 593)],
    "D": [(138, 417), (131, 375)],
    "E": [(53, 191), (94, 393)],
    "F": [(22, 373), (24, 341)],
}


def berkeley():
    rows = [
        (department, sex, accepted, admitted if accepted else applied - admitted)
        for department, counts in BERKELEY.items()
        for sex, (admitted, applied) in zip(("men", "women"), counts, strict=True)
        for accepted in (1, 0)
    ]
    return pl.DataFrame(rows, ["department", "sex", "accepted", "people"], orient="row")


def applicants(rows, seed):
    """Black applicants have lower incomes, apply at stricter offices, and beyond that have odds of 0.74."""
    random = np.random.default_rng(seed)
    race = random.choice(["White", "Black", "Asian"], rows, p=[0.6, 0.25, 0.15])
    is_black = race == "Black"
    office = np.minimum(random.integers(0, 4, rows) + is_black * random.integers(0, 2, rows), 4)
    purpose = random.integers(0, 3, rows)
    income, debt = random.lognormal(11 - 0.3 * is_black, 0.7), random.beta(3, 5, rows)
    log_odds = 1 + income / 60_000 - 3 * debt - 0.4 * office + 0.3 * purpose - 0.3 * is_black
    return pl.DataFrame(
        {
            "race": race,
            "office": np.array(list("ABCDE"))[office],
            "purpose": np.array(["car", "home", "study"])[purpose],
            "income": income,
            "debt": debt,
            "noise": random.normal(size=rows),
            "accepted": (random.random(rows) < expit(log_odds)).astype(int),
            "repaid": (random.random(rows) < 1 - debt).astype(int),
            "apr": 6 + 2 * debt - income / 200_000 + 0.2 * is_black + random.normal(size=rows) * (0.5 + 0.3 * is_black),
        }
    )


def audit_of(site, frame, *flags, labelled=False, **scores):
    """Audit the column `accepted` of a table with no ids, dates or scores."""
    site.write("people.parquet", frame)
    plain = {
        "source": "people.parquet",
        "groups": ["race"],
        "decision": "accepted",
        "id": None,
        "date": None,
        "score": None,
    }
    site.configure(scores=plain | scores, **({} if labelled else {"outcomes": None}))
    return site.ok("audit", *flags)


def by_name(audit, table=0):
    return {" / ".join(row["group"].values()): row for row in audit["tables"][table]["rows"]}
