"""A peer's default drift check of each group's scores, night by night: drift.py PEER DATE..."""

import json
import sys
from pathlib import Path

import pandas as pd


def nannyml_alerts(reference, nights):
    import nannyml

    # Its thresholds come from reference chunks of a night's size.
    size = round(sum(map(len, nights.values())) / len(nights))
    check = nannyml.UnivariateDriftCalculator(column_names=["score"], chunk_size=size).fit(reference)
    check.chunker = nannyml.chunk.CountBasedChunker(chunk_number=1)
    for day, night in nights.items():
        table = check.calculate(night).filter(period="analysis").to_df()
        if table.xs("alert", axis=1, level=-1).iloc[-1].any():
            yield day


def evidently_alerts(reference, nights):
    from evidently import Report
    from evidently.metrics import DriftedColumnsCount

    for day, night in nights.items():
        if Report([DriftedColumnsCount()]).run(night, reference).dict()["metrics"][0]["value"]["count"]:
            yield day


def main(peer, *days):
    def by_group(path):
        rows = pd.read_parquet(path, columns=["group", "score"])
        return {group: part[["score"]].reset_index(drop=True) for group, part in rows.groupby("group")}

    nights, alerts = (
        {day: by_group(Path("scores") / f"{day}.parquet") for day in days},
        {"nannyml": nannyml_alerts, "evidently": evidently_alerts}[peer],
    )
    found = {
        group: list(alerts(reference, {day: groups[group] for day, groups in nights.items()}))
        for group, reference in by_group("history").items()
    }
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
