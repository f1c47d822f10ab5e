"""How often `fairops alternatives` recommends a score that differs only by noise, and how often it finds a real gain.

Each run searches five candidates on 20,000 simulated people. Two are made like the score in use, with noise of their
own, and three are that score with noise added. For a real gain, one more leaves out its bias against a group.
"""

import argparse

import numpy as np
import polars as pl

import fairops
from benchmarks.harness import header, row

PEOPLE = 20_000
DESIGNS = {  # each with its column of weights
    "independent people": None,
    "recurring people": None,
    "sampling weights": "weight",
    "recurring and weighted": "weight",
}


def simulate(design: str, seed: int) -> pl.DataFrame:
    random = np.random.default_rng(seed)
    group = random.choice(3, PEOPLE, p=[0.6, 0.3, 0.1])
    merit = random.normal(size=PEOPLE) - 0.2 * (group > 0)
    biased = merit - 0.4 * (group > 0)
    score = biased + random.normal(scale=0.3, size=PEOPLE)
    people = pl.DataFrame(
        {
            "id": np.arange(PEOPLE) + seed * PEOPLE,
            "group": group,
            "label": (merit + random.normal(size=PEOPLE) > 0).astype(np.int8),
            "weight": random.lognormal(sigma=0.7, size=PEOPLE),
            "score": score,
            "unbiased": merit + random.normal(scale=0.3, size=PEOPLE),
            **{f"noise_{n}": biased + random.normal(scale=0.3, size=PEOPLE) for n in range(2)},
            **{f"noise_{size}": score + random.normal(scale=size, size=PEOPLE) for size in (0.02, 0.1, 0.3)},
        }
    )
    return people[np.repeat(np.arange(PEOPLE), random.geometric(0.4, PEOPLE))] if "recurring" in design else people


def count_recommendations(design: str, real_gain: bool, runs: int) -> int:
    """Runs that recommend the unbiased score if it is a candidate, or else any score."""
    found = 0
    for seed in range(runs):
        people = simulate(design, seed)
        scores = [name for name in people.columns if name.startswith("noise") or (real_gain and name == "unbiased")]
        columns = {"score": "score", "groups": "group", "label": "label", "person": "id", "weight": DESIGNS[design]}
        recommended = fairops.alternatives(people, scores, threshold=0, **columns).recommended
        found += bool(recommended and (recommended["score"] == "unbiased" or not real_gain))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    header("design", "noise recommended", "real gain found")
    for design in DESIGNS:
        false, true = count_recommendations(design, False, runs), count_recommendations(design, True, runs // 5)
        row(design, f"{false} of {runs}", f"{true} of {runs // 5}")


if __name__ == "__main__":
    main()
