"""Learns a proxy's estimator, after checking and correcting its calibration on the people who reported their group."""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise, product

import numpy as np

from fairops.core.counts import Floats
from fairops.core.estimation.calibration import (
    LEAST_REPORTED,
    Likelihood,
    Recalibration,
    allow_for_reporting,
    fit_recalibration,
    is_even_enough,
    list_errors,
)
from fairops.core.estimation.counts import EstimatedCounts
from fairops.core.estimation.proxy import Proxy
from fairops.errors import Refused
from fairops.limits import LEAST_CELL
from fairops.results.estimation import CalibrationBand, Estimation, ReportedGroup, ReportedInfo
from fairops.sqltext import literal
from fairops.warehouse.columns.probabilities import name_reported
from fairops.warehouse.counts.for_estimates import Estimator, sum_each
from fairops.warehouse.counts.proxy_rows import (
    add_columns,
    list_given_probabilities,
    list_logarithms,
    with_probabilities,
)
from fairops.warehouse.engines.engine import Engine
from fairops.warehouse.rows import Rows

_BAND_EDGES = (0.0, 0.1, 0.3, 0.7, 0.9, 1.0)
_SMALL_STEP = 0.05  # of a standard error, over which probabilities change in a straight line


@dataclass(frozen=True)
class Learned:
    """The estimator for some rows, and what was found on the way."""

    estimator: Estimator
    uncorrected: Estimator  # from the probabilities as they were given
    reported: list[ReportedInfo]

    def describe(self) -> Estimation:
        """Return what a result says of how its groups were estimated."""
        proxy = self.estimator.proxy
        assumptions = proxy.list_assumptions()
        return {"columns": proxy.names, "place": proxy.place, "assumptions": assumptions, "reported": self.reported}

    def compose_notes(self) -> list[str]:
        """Return the sentences on how the groups were estimated."""
        notes = self.estimator.proxy.describe()
        for each in self.reported:
            used = f"People who reported their {each['column']} count in that group."
            if each["corrected"]:
                notes.append(
                    f"{used} Their answers also corrected the probabilities of the others. That allows for some "
                    "groups reporting more often, and takes the proxy to err alike for those who do and do not."
                )
            else:
                notes.append(
                    f"{used} Their answers correct nobody else's probabilities, which takes {LEAST_REPORTED} of them "
                    "who have probabilities too, from all the groups."
                )
        return notes

    def refuse_without_probabilities(self, rows: Rows) -> None:
        """Refuse rows of which none has a probability or a reported group."""
        if not self.estimator.correction.sizes.any() and not any(each["people"] for each in self.reported):
            raise Refused(
                "no_probabilities",
                f"No row of {rows.name} has probabilities for {' and '.join(self.estimator.proxy.names)}.",
                "Check the columns of groups.probabilities. If they have a source of their own, check that ids are "
                "written alike in both (7 is not 007).",
            )


def learn_estimator(
    engine: Engine, rows: Rows, proxy: Proxy, cluster: str | None = None, for_later_rows: bool = False
) -> Learned:
    """Return the estimator for some rows. `cluster` is SQL for a person's whole weight, unless that is 1."""
    uncorrected = Estimator.learn(engine, rows, proxy, for_later_rows=for_later_rows)
    recalibrations = list(uncorrected.recalibrations)
    errors: list[tuple[int, Floats]] = []
    reported: list[ReportedInfo] = []
    for number, column in enumerate(proxy.columns):
        if not column.reported:
            continue
        answers = _Answers(uncorrected, rows, number, cluster)
        reporting = answers.measure_reporting() if answers.independent_people >= LEAST_REPORTED else None
        is_corrected = reporting is not None and is_even_enough(*reporting)
        if reporting and is_corrected:
            fitted, covariance = fit_recalibration(len(column.groups), answers.measure_likelihood)
            recalibrations[number], covariance = allow_for_reporting(fitted, covariance, *reporting)
            errors += [(number, error) for error in list_errors(covariance)]
        reported.append(answers.describe(recalibrations[number], is_corrected))
    if not errors:
        return Learned(uncorrected, uncorrected, reported)
    alternatives = [
        [each.move(_SMALL_STEP * error) if index == number else each for index, each in enumerate(recalibrations)]
        for number, error in errors
    ]
    estimator = Estimator.learn(engine, rows, proxy, recalibrations, for_later_rows)
    return Learned(estimator.with_errors(rows, alternatives, _SMALL_STEP), uncorrected, reported)


class _Answers:
    """The people who reported their group in one estimated column, and who have probabilities too."""

    def __init__(self, uncorrected: Estimator, rows: Rows, number: int, cluster: str | None) -> None:
        self._uncorrected = uncorrected
        self._everyone = rows
        self._number = number
        self._cluster = cluster
        self._answer = name_reported(number)
        engine, proxy = uncorrected.engine, uncorrected.proxy
        self._column = proxy.columns[number]
        answered = rows.where(f"{self._answer} IS NOT NULL")
        (self._people,) = sum_each(engine, answered.sql, ["weight"])
        usable = answered.where(f"{' + '.join(list_given_probabilities(proxy, number))} > 0")
        logarithms = {f"log{k}": sql for k, sql in enumerate(list_logarithms(proxy, number))}
        self._rows = rows.but(select=f"SELECT * FROM {engine.keep(add_columns(usable, logarithms).select)} AS r")
        people, clustered = sum_each(engine, self._rows.sql, ["weight", f"weight * {cluster or 1}"])
        self._design_effect = clustered / people if people else 1.0
        self.independent_people = people / self._design_effect

    def measure_likelihood(self, recalibration: Recalibration) -> Likelihood:
        """Return the gradient and the information of the answers' likelihood under a recalibration."""
        groups = range(len(self._column.groups))
        odds = {
            f"odds{k}": f"exp({literal(float(recalibration.offsets[k]))} + {literal(recalibration.power)} * log{k})"
            for k in groups
        }
        rows = add_columns(self._rows, odds)
        rows = add_columns(rows, {f"fit{k}": f"odds{k} / ({' + '.join(odds)})" for k in groups})
        rows = add_columns(rows, {"mean_log": " + ".join(f"fit{k} * log{k}" for k in groups)})
        gradient = [f"CASE WHEN {self._answer} = {k} THEN 1 ELSE 0 END - fit{k}" for k in groups]
        gradient.append(f"CASE {self._answer} {' '.join(f'WHEN {k} THEN log{k}' for k in groups)} END - mean_log")
        information = [f"fit{a} * ({int(a == b)} - fit{b})" for a, b in product(groups, repeat=2)]
        with_power = [f"fit{k} * (log{k} - mean_log)" for k in groups]
        with_power.append(" + ".join(f"fit{k} * (log{k} - mean_log) * (log{k} - mean_log)" for k in groups))
        terms = [f"weight * ({term})" for term in (*gradient, *with_power, *information)]
        sums = np.array(sum_each(self._uncorrected.engine, rows.sql, terms)) / self._design_effect
        size = len(gradient)
        matrix = np.zeros((size, size))
        matrix[:-1, :-1] = sums[2 * size :].reshape(size - 1, size - 1)
        matrix[-1] = matrix[:, -1] = sums[size : 2 * size]
        return Likelihood(sums[:size], matrix)

    def measure_reporting(self) -> tuple[Floats, Floats]:
        """Return each group's rate of reporting over everyone's, and its variance, as the probabilities alone tell."""
        estimator = self._uncorrected
        keys = {"answered": f"CASE WHEN {self._answer} IS NULL THEN 0 ELSE 1 END"}
        frame = estimator.count(self._everyone, keys, self._cluster, use_reported=False)
        _, members = estimator.proxy.select_groups([self._column.name])
        counts = estimator.arrange(frame, answered=2).join_groups(members)
        identified = estimator.correction.find_identified(members)
        found = list(map(partial(_estimate_relative_rate, counts), range(len(members))))
        rates, variances = np.array(found).T
        return rates, np.where(identified, variances, np.inf)

    def describe(self, recalibration: Recalibration, is_corrected: bool) -> ReportedInfo:
        """Return how well the probabilities, as they were given, foretold these people's answers."""
        estimator = self._uncorrected
        rows = with_probabilities(self._rows, estimator.proxy, estimator.recalibrations)
        terms = []
        for group, (low, high) in product(range(len(self._column.groups)), pairwise(_BAND_EDGES)):
            probability = f"q{self._number}_{group}"
            under = f" AND {probability} < {literal(high)}" if high < 1 else ""
            inside = f"CASE WHEN {probability} >= {literal(low)}{under} THEN weight ELSE 0 END"
            terms += [inside, f"{inside} * {probability}", f"CASE WHEN {self._answer} = {group} THEN {inside} END"]
        sums = np.reshape(sum_each(estimator.engine, rows.sql, terms), (len(self._column.groups), -1, 3))
        # Whole people and three digits, so that no subtraction leaves one person's probability.
        factors = np.exp(recalibration.offsets - recalibration.offsets[sums[..., 2].sum(axis=1).argmax()])
        groups: list[ReportedGroup] = [
            {
                "group": name,
                "reported": float(by_band[:, 2].sum()),
                "expected": round(by_band[:, 1].sum() / self._design_effect) * self._design_effect,
                "odds_factor": float(factor),
                "bands": self._list_bands(by_band),
            }
            for name, by_band, factor in zip(self._column.groups, sums, factors, strict=True)
        ]
        return {
            "column": self._column.name,
            "people": self._people,
            "corrected": is_corrected,
            "power": recalibration.power,
            "groups": groups if self.independent_people >= LEAST_CELL else [],
        }

    def _list_bands(self, sums: Floats) -> list[CalibrationBand]:
        return [
            {
                "low": low,
                "high": high,
                "people": people,
                "expected": round(expected / people, 3),
                "reported": reported / people,
            }
            for (low, high), (people, expected, reported) in zip(pairwise(_BAND_EDGES), sums.tolist(), strict=True)
            if people >= LEAST_CELL * self._design_effect
        ]


def _estimate_relative_rate(counts: EstimatedCounts, group: int) -> tuple[float, float]:
    """Return a group's rate of reporting over everyone's, and its variance. `counts` are by whether people did."""
    own, answered = np.zeros(counts.people.shape), np.zeros(counts.people.shape)
    own[:, group] = answered[1] = 1
    if not counts.count_independent(own):
        return 1.0, np.inf
    overall = counts.estimate_share(answered, np.ones(own.shape))
    relative = counts.estimate_share(own * answered, own).over(overall)
    return relative.value, counts.compute_variance(relative)
