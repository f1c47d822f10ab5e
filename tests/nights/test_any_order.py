"""Commands in a random order, against a model that keeps each date's decisions in a dictionary."""

import random

import polars as pl
import pytest

from tests import oracle
from tests.monitoring.nights import monitor
from tests.support import SALT, day, people

pytestmark = pytest.mark.integration
DATES, ROWS = 6, 60


class Model:
    """Dates are offsets. The same people come every night, with new scores."""

    def __init__(self, site, choose):
        self.site, self.choose = site, choose
        self.rules = {}  # by version and group
        self.promotions = []  # [version, first date or None, the date on which it was ended]
        self.source = {}
        self.nights = {}  # version and decisions
        self.withdrawn = {}  # version and source rows
        self.ever_published, self.erased = set(), set()
        self.purged_before = 0
        site.write("scores/history.parquet", people(1500))
        for offset in range(DATES):
            self.deliver(offset)

    def deliver(self, offset):
        self.source[offset] = people(ROWS, seed=self.choose.randrange(10**6), on=day(offset))
        self.site.write(f"scores/{offset}.parquet", self.source[offset])

    def expect(self, refusal, *command):
        """Run a command that the model says is refused with this code, or else succeeds."""
        if refusal:
            assert self.site.refused(*command)["code"] == refusal, command
        return None if refusal else self.site.ok(*command)

    def decided(self, version, offset):
        return {
            str(key): oracle.coin(SALT, key) < oracle.probability(self.rules[version][group], score)
            for key, group, score in self.source[offset].select("id", "group", "score").rows()
            if str(key) not in self.erased
        }

    @property
    def next_date(self):
        return max(self.nights) + 1 if self.nights else None

    @property
    def standing(self):
        return [each for each in self.promotions if each[2] == DATES + 1]

    def in_force(self, offset):
        return next((v for v, first, end in reversed(self.promotions) if (first or 0) <= offset < end), None)

    def fit(self):
        version = self.site.ok("fit", "--to", day(-1), "--tolerance", self.choose.choice([0, 0.05, 0.2]))
        self.rules[version["version"]] = {each["group"]["group"]: each for each in version["groups"]}

    def promote(self):
        version = self.choose.choice(list(self.rules))
        if self.site.ok("promote", version)["changed"]:
            self.promotions.append([version, self.next_date, DATES + 1])
        assert self.standing[-1][0] == version

    def rollback(self):
        if self.expect(len(self.standing) < 2 and "nothing_to_roll_back", "rollback"):
            self.standing[-1][2] = self.next_date or 0

    def apply(self, *flags):
        offset = self.choose.randrange(DATES)
        if flags:
            self.deliver(offset)
        version = self.nights[offset][0] if offset in self.nights else self.in_force(offset)
        refusal = (offset < self.purged_before and "purged") or (version is None and "no_version")
        earlier = self.withdrawn.get(offset)
        if not refusal and earlier and earlier[0] == version and earlier[1] is self.source[offset]:
            refusal = "withdrawn"
        if self.expect(refusal, "apply", "--date", day(offset), *flags):
            self.nights[offset] = version, self.decided(version, offset)
            self.withdrawn.pop(offset, None)
            self.ever_published.add(offset)

    def revise(self):
        self.apply("--revise", "--reason", "corrected scores")

    def monitor(self):
        if kept := [offset for offset in self.nights if offset >= self.purged_before]:
            offset = self.choose.choice(kept)
            assert [night["date"] for night in monitor(self.site, offset)["nights"]] == [str(day(offset))]

    def withdraw(self):
        offset = self.choose.randrange(DATES)
        refusal = (offset < self.purged_before and "purged") or (offset not in self.ever_published and "not_published")
        if self.expect(refusal, "withdraw", "--date", day(offset), "--reason", "a slip") and offset in self.nights:
            self.withdrawn[offset] = self.nights.pop(offset)[0], self.source[offset]

    def purge(self):
        before = self.choose.randrange(DATES // 2 + 1)
        self.site.ok("purge", "--before", day(before))
        self.purged_before = max([self.purged_before, *(each + 1 for each in self.ever_published if each < before)])

    def erase(self):
        self.erased.add(person := str(self.choose.randrange(ROWS)))
        self.site.ok("erase", person, "--reason", "on request")
        for _, decisions in self.nights.values():
            decisions.pop(person, None)

    def check(self):
        feed = {path.parent.name: dict(pl.read_parquet(path)["id", "decision"].rows()) for path in self.files("feed")}
        kept = {offset: night for offset, night in self.nights.items() if offset >= self.purged_before}
        assert feed == {f"date={day(offset)}": decisions for offset, (_, decisions) in kept.items()}
        for path in self.files("restricted/records"):
            assert path.parent.name >= f"date={day(self.purged_before)}"
            assert not self.erased.intersection(pl.read_parquet(path)["id"])
        if self.nights and max(self.nights) in kept:
            assert self.site.ok("status")["last_night"]["accepted"] == sum(kept[max(kept)][1].values())
        assert self.site.ok("verify")["ok"]

    def files(self, area):
        return (self.site.store / area).rglob("*.parquet")


STEPS = {
    "fit": 2,
    "promote": 3,
    "rollback": 2,
    "apply": 7,
    "revise": 3,
    "monitor": 2,
    "withdraw": 3,
    "purge": 1,
    "erase": 2,
}


@pytest.mark.parametrize("seed", range(6))
def test_the_store_follows_the_model(site, seed):
    model = Model(site, random.Random(seed))
    model.fit()
    for step in model.choose.choices(list(STEPS), list(STEPS.values()), k=40):
        getattr(model, step)()
        model.check()
    assert model.ever_published
