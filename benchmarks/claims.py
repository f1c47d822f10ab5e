"""How often each stated bound, interval and test is wrong, on samples from populations that are known exactly.

Every group is drawn from the same population, so each true gap is 0 and each true impact ratio is 1.
"""

import datetime as dt
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import fairops
from benchmarks.harness import header, row

CONFIG = """name = "claims"
[scores]
source = "rows.parquet"
id = "id"
score = "score"
groups = ["group"]
{more}
[outcomes]
label = "label"
observed_for = "everyone"
"""
FITTED, NIGHT = dt.date(2025, 1, 1), dt.date(2025, 3, 3)
LABELS = {"selection_rate": [0, 1], "tpr": [1], "fpr": [0]}


@dataclass(frozen=True)
class Case:
    sizes: tuple[int, ...] = (1500, 600, 300)
    levels: int = 200
    favorable: float = 0.6
    accepted: float = 0.5  # the share that the audited cut-off accepts
    weighted: bool = False
    recurring: bool = False

    @cached_property
    def population(self) -> pl.DataFrame:
        """Each score and label, with its share of the people."""
        score, label = (axis.ravel() for axis in np.mgrid[: self.levels, :2])
        density = np.exp(-((((score + 0.5) / self.levels * 7 - 3 - label) ** 2) / 2))
        share = density / np.bincount(label, density)[label] * np.where(label, self.favorable, 1 - self.favorable)
        return pl.DataFrame({"score": score.astype(float), "label": label, "share": share})

    @cached_property
    def threshold(self) -> float:
        return self.population.filter(pl.col("share").cum_sum() >= 1 - self.accepted)["score"][0]

    @cached_property
    def auc(self) -> float:
        bad, good = (self.population.filter(label=label)["share"].to_numpy() for label in (0, 1))
        return float(good @ (np.cumsum(bad) - bad / 2) / good.sum() / bad.sum())

    def rate(self, odds: np.ndarray, kind: str) -> float:
        share = self.population["share"].to_numpy() * self.population["label"].is_in(LABELS[kind]).to_numpy()
        return float(share @ odds / share.sum())

    def sample(self, random: np.random.Generator) -> pl.DataFrame:
        people, cells = sum(self.sizes), self.population
        # A survey that takes favorable outcomes a tenth as often, and high scores a third as often.
        chance = np.where(cells["label"], 0.1, 1) * np.where(cells["score"] >= self.threshold, 1 / 3, 1)
        chance = chance if self.weighted else np.ones(len(cells))
        seen = cells["share"].to_numpy() * chance
        drawn = random.choice(len(cells), people, p=seen / seen.sum())
        weight = (random.lognormal(0, 1, people) if self.weighted else 1) / chance[drawn]
        groups = np.repeat([f"g{index}" for index in range(len(self.sizes))], self.sizes)
        rows = cells[drawn].select("score", "label", id=np.arange(people), group=pl.Series(groups), weight=weight)
        return rows[np.repeat(np.arange(people), random.zipf(2, people).clip(max=60))] if self.recurring else rows


CASES = {
    "plain": Case(),
    "sampling weights": Case(weighted=True),
    "1 to 60 rows a person": Case(recurring=True),
    "both": Case(weighted=True, recurring=True),
    "groups of 40 and 15": Case(sizes=(1500, 40, 15)),
    "four tied scores": Case(levels=4),
    "1% accepted": Case(accepted=0.01),
    "99% accepted, 95% favorable": Case(accepted=0.99, favorable=0.95),
}


def misses(interval: list[float | None], truth: float) -> bool:
    low, high = interval
    return truth < low - 1e-9 or (high is not None and truth > high + 1e-9)


def errors_of_a_fit(case: Case, rows: pl.DataFrame) -> dict[str, list[bool]]:
    weight = "weight" if case.weighted else None
    try:
        predictor = fairops.fit(rows, score="score", label="label", groups="group", weight=weight, person="id")
    except fairops.Refused:  # a tiny group can lack a label, and then nothing is claimed
        return {}
    return {"fit's bound": [true_gap_exceeds_bound(case, predictor.describe())]}


def true_gap_exceeds_bound(case: Case, version: dict) -> bool:
    scores, rates = case.population["score"].to_numpy(), defaultdict(list)
    for group in version["groups"]:
        odds = np.full(len(scores), group["otherwise"])
        for step in reversed(group["steps"]):
            odds[scores >= step["threshold"]] = step["probability"]
        for kind in ("tpr", "fpr"):
            rates[kind].append(case.rate(odds, kind))
    return any(np.ptp(true) > version["gap_bounds"][kind] for kind, true in rates.items())


def errors_of_a_private_fit(case: Case, rows: pl.DataFrame, folder: Path) -> list[bool]:
    """Such a fit takes no weights and one row a person. Its noise is not seeded."""
    rows.write_parquet(folder / "rows.parquet")
    bins = np.unique(np.linspace(0, case.levels, 10, endpoint=False).round()[1:]).tolist()
    private = (
        f"[groups]\ndeclared = {{ group = {sorted(set(rows['group']))} }}\n[fit]\nepsilon = 1\nscore_bins = {bins}"
    )
    (folder / "fairops.toml").write_text(CONFIG.format(more=private))
    try:
        return [true_gap_exceeds_bound(case, fairops.Project(folder / "fairops.toml").fit())]
    except fairops.Refused:
        return []


def errors_of_an_accepted_only_fit(case: Case, rows: pl.DataFrame, night: pl.DataFrame, folder: Path) -> list[bool]:
    """A rule that explores one time in ten decides a night, and a refit sees the outcomes of those it accepted."""
    both = as_two_dates(rows, night)
    config = write_dated_project(case, both, folder)
    project = fairops.Project(config)
    try:
        project.promote(project.fit(last=FITTED, explore_share=0.1)["version"], allow_trivial=True)
        feed = pl.read_parquet(project.apply(NIGHT)["batches"][0]["decisions"])
        accepted = feed.filter("decision")["id"].cast(pl.UInt32).implode()
        seen = both.with_columns(label=pl.when(pl.col("id").is_in(accepted)).then("label"))
        seen.write_parquet(folder / "rows.parquet")
        config.write_text(config.read_text().replace("everyone", "accepted"))
        return [true_gap_exceeds_bound(case, fairops.Project(config).fit(first=NIGHT))]
    except fairops.Refused:
        return []


def as_two_dates(rows: pl.DataFrame, night: pl.DataFrame) -> pl.DataFrame:
    both = pl.concat(
        [rows.with_columns(day=pl.lit(FITTED)), night.with_columns(pl.col("id") + 10**6, day=pl.lit(NIGHT))]
    )
    return both.rename({"id": "person"}).with_row_index("id")


def write_dated_project(case: Case, rows: pl.DataFrame, folder: Path) -> Path:
    rows.write_parquet(folder / "rows.parquet")
    settings = 'date = "day"\nperson = "person"\n' + ('weight = "weight"' if case.weighted else "")
    (folder / "fairops.toml").write_text(CONFIG.format(more=settings))
    return folder / "fairops.toml"


def errors_of_an_audit(case: Case, rows: pl.DataFrame, folder: Path) -> dict[str, list[bool]]:
    rows.write_parquet(folder / "rows.parquet")
    (folder / "fairops.toml").write_text(CONFIG.format(more='weight = "weight"' * case.weighted))
    [table] = fairops.Project(folder / "fairops.toml").audit(threshold=case.threshold)["tables"]
    odds = (case.population["score"] >= case.threshold).to_numpy()

    def missed(name: str, truth: float) -> list[bool]:
        return [misses(each[name], truth) for each in table["rows"] if each[name]]

    return {
        "a rate": [miss for kind in LABELS for miss in missed(f"{kind}_interval", case.rate(odds, kind))],
        "a gap": [misses(gap["interval"], 0) for gap in table["gaps"].values() if gap["interval"]],
        "any ratio": [any(missed("impact_ratio_interval", 1))],
        "an AUC": missed("auc_interval", case.auc),
        "a calibration": missed("calibration_interval", 0),
        "any distance": [any(each["interval"] and each["interval"][0] for each in table["score_distances"].values())],
        "any test": [any(each["significant"] for each in table["rows"])],
    }


def errors_of_a_night(case: Case, rows: pl.DataFrame, night: pl.DataFrame, folder: Path) -> dict[str, list[bool]]:
    """Nothing has drifted, so every alert is false, and so is every departure from a promise."""
    project = fairops.Project(write_dated_project(case, as_two_dates(rows, night), folder))
    try:
        project.promote(project.fit(last=FITTED)["version"], allow_trivial=True)
    except fairops.Refused:
        return {}
    project.apply(NIGHT)
    [promised] = project.audit()["promises"]["by_version"]
    return {
        "any departure": [any(each[f"{kind}_departs"] for each in promised["rows"] for kind in LABELS)],
        "any alert": [project.monitor(NIGHT)["alert"]],
    }


def errors(case: Case, samples: int, seed: int = 0) -> dict[str, list[bool]]:
    """Return, for each kind of claim, whether each one that was made was wrong."""
    random, nights, found = np.random.default_rng(seed), np.random.default_rng([seed, 1]), defaultdict(list)
    refits = np.random.default_rng([seed, 2])
    for _ in range(samples):
        rows = case.sample(random)
        with TemporaryDirectory() as folder:
            made = errors_of_a_fit(case, rows) | errors_of_an_audit(case, rows, Path(folder))
            made |= errors_of_a_night(case, rows, case.sample(nights), Path(folder))
        with TemporaryDirectory() as folder:
            made["accepted only"] = errors_of_an_accepted_only_fit(case, rows, case.sample(refits), Path(folder))
        if not (case.weighted or case.recurring):
            with TemporaryDirectory() as folder:
                made["private"] = errors_of_a_private_fit(case, rows, Path(folder))
        for claim, wrong in made.items():
            found[claim] += wrong
    return found


def main(samples: int) -> None:
    for index, (name, case) in enumerate(CASES.items()):
        found = errors(case, samples)
        if not index:
            header("sample", *(claims := list(found)))
        row(name, *(f"{np.mean(found[claim]):.1%}" if found[claim] else "refused" for claim in claims))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
