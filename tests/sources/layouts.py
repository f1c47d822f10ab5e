"""One table, written in a layout that a seed chooses."""

import datetime as dt
import gzip
import io
import random
from dataclasses import dataclass

import polars as pl
import pyarrow.parquet as pq
from deltalake import write_deltalake

from tests.sources.lakehouse import iceberg_table
from tests.support import people

# In Sydney and in Europe the clocks change on or just before these dates.
DAYS = [dt.date(2025, 3, 30), dt.date(2025, 4, 5), dt.date(2025, 4, 6), dt.date(2025, 4, 7)]
NIGHT = DAYS[2]
ZONES = ["UTC", "America/New_York", "CET", "Asia/Kolkata", "Australia/Sydney", "Pacific/Kiritimati"]
# Every type that is tried holds these scores exactly.
TABLE = pl.concat(people(90, seed=n, on=on, first_id=n * 90) for n, on in enumerate(DAYS)).with_columns(
    (pl.col("score") * 64).round() / 64, pl.col("group").replace({"Birch": "Zoë, b=c/d", "Cedar": "NA"})
)


@dataclass
class Layout:
    seed: int
    formats: tuple = ("parquet", "parquet", "csv", "delta", "iceberg")
    plain_text: bool = False  # for engines that read only plain numbers and dates

    def __post_init__(self):
        self.random = random.Random(self.seed)
        self.format = self.formats[self.seed % len(self.formats)]
        self.zone = self.random.choice(ZONES)

    def write(self, site):
        site.configure(timezone=self.zone)
        shuffled = TABLE.sample(fraction=1, shuffle=True, seed=self.seed)
        if self.format in ("delta", "iceberg"):
            return self._write_table(site, shuffled)
        cuts = sorted(self.random.sample(range(1, len(TABLE)), self.random.randrange(4)))
        for number, (start, end) in enumerate(zip([0, *cuts], [*cuts, len(TABLE)], strict=True)):
            keys = self.random.choice([[], [], ["day"], ["group"], ["day", "group"]])
            rows = shuffled[start:end]
            for values, part in rows.partition_by(keys, as_dict=True).items() if keys else [((), rows)]:
                folders = "".join(f"{k}={quoted(v)}/" for k, v in zip(keys, values, strict=True))
                self._write_file(site, f"scores/{folders}part-{number}", self.typed(part).drop(keys))
        return site

    def typed(self, rows, unsigned=True):
        choose = self.random.choice
        hours = pl.Series([choose([0, 1, 4, 12, 22, 23]) for _ in rows["id"]])
        local = pl.col("day").cast(pl.Datetime) + pl.duration(hours=hours, minutes=30)
        instant = local.dt.replace_time_zone(self.zone).dt.convert_time_zone(choose(ZONES[:2]) if unsigned else "UTC")
        days = [pl.col("day"), local, instant, instant, pl.col("day").cast(pl.String)]
        days.append(pl.col("day").dt.strftime("%Y%m%d").cast(pl.Int32))
        if not self.plain_text:
            days += [instant.dt.strftime("%Y-%m-%dT%H:%M:%S%:z"), pl.col("day").dt.strftime("%d %b %Y")]
        ids = [pl.Int64, pl.Int32, pl.Float64, pl.String, pl.Decimal(12, 0), *([pl.UInt64] if unsigned else [])]
        label = pl.col("label").cast(pl.Int32)
        return rows.with_columns(
            pl.col("id").cast(choose(ids)),
            pl.col("score").cast(choose([pl.Float64, pl.Float32, pl.Decimal(9, 6), pl.String])),
            day=choose(days),
            label=choose([label, label == 1, label * 1.0, label.replace_strict({1: "yes", 0: "no"})]),
        )

    def _write_file(self, site, name, rows):
        rows = rows.select(self.random.sample(rows.columns, rows.width))
        rows = rows.rename(self.random.choice([str.lower, str.upper, str.title]))
        if self.format == "csv":
            european = self.random.random() < 0.3 and rows.schema[find(rows, "score")] != pl.String
            text = rows.write_csv(separator=";" if european else self.random.choice(",\t|"), decimal_comma=european)
            packed = self.random.random() < 0.5
            return site.write(
                f"{name}.csv.gz" if packed else f"{name}.csv", gzip.compress(text.encode()) if packed else text
            )
        # INT96 has no way to say "local", so only instants are written so.
        int96 = any(getattr(kind, "time_zone", None) for kind in rows.dtypes) and self.random.random() < 0.5
        pq.write_table(rows.to_arrow(), buffer := io.BytesIO(), use_deprecated_int96_timestamps=int96)
        return site.write(f"{name}.parquet", buffer.getvalue())

    def _write_table(self, site, rows):
        rows = self.typed(rows, unsigned=False)
        partition = self.random.choice([None, "group", None if rows.schema["day"] == pl.Datetime else "day"])
        if self.format == "delta":
            for part in (rows[:100], rows[100:]):
                write_deltalake(site.folder / "scores", part.to_arrow(), mode="append", partition_by=partition)
            return site
        table = iceberg_table(site.folder, rows, partition)
        for part in (rows[:100], rows[100:]):
            table.append(part.to_arrow())
        return site.configure(scores={"source": table.location().removeprefix("file://")})


def find(rows, name):
    return next(column for column in rows.columns if column.lower() == name)


def quoted(value):
    return str(value).replace("=", "%3D").replace("/", "%2F")
