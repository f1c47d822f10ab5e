"""The pages as Chromium lays them out on a desk, on a phone and on paper."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import polars as pl
import pytest

from tests.audit.support import HOSTILE, many_groups
from tests.support import day, people, unavailable

pytestmark = pytest.mark.integration

_QUIET = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
_QUIET += " --disable-component-update --disable-sync --hide-scrollbars"
_WIDTHS = {"desk": 1280, "phone": 390, "paper": 703}  # A4, less the page's margins
# Each page is in a frame of its own width, since Chromium opens no window as narrow as a phone.
_PROBE = """<script>
const box = (node) => node.getBoundingClientRect();
const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
function measure(frame) {
  const page = frame.contentDocument, all = (selector) => [...page.querySelectorAll(selector)], faults = [];
  const kinds = [[".chart svg", "text"], [".charts", ".chart"], [".legend", "li"], [".ratio", ":scope > *"]];
  for (const [parents, children] of kinds)
    for (const parent of all(parents)) {
      const nodes = [...parent.querySelectorAll(children)], outer = box(parent);
      nodes.forEach((node, index) => {
        const own = box(node);
        if (own.left < outer.left - 2 || own.right > outer.right + 2) faults.push("cut: " + node.textContent);
        for (const other of nodes.slice(index + 1))
          if (meet(own, box(other))) faults.push(`overlap: ${node.textContent} and ${other.textContent}`);
      });
    }
  for (const node of all("html, .table, td, h4"))
    if (node.scrollWidth > node.clientWidth + 1) faults.push("too wide: " + node.textContent.slice(0, 60));
  for (const label of all(".chart svg text:first-of-type"))
    if (box(label).height < 7) faults.push("too small: " + label.textContent);
  const top = (selector) => all(selector).length ? box(all(selector)[0]).top : null;
  return {
    faults, title: page.title, text: page.body.innerText, charts: all(".chart svg").length,
    answer: top(".answer"), first_chart: top(".chart"), first_ratio: top(".ratio circle"),
    ratios: all(".ratio:has(circle)").filter((row) => box(row).height).map((row) => [
      row.querySelector("bdi").textContent,
      box(row.querySelector("circle")).x + 5.5 < box(row.querySelector("line.limit")).x,
    ]),
    fetched: frame.contentWindow.performance.getEntriesByType("resource").length,
  };
}
onload = () => { document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(measure)); };
</script>"""


@pytest.fixture
def chromium(tmp_path):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("chromium is not on PATH")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [program, *_QUIET.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}"]
    return lambda *flags: subprocess.run([*command, *flags], capture_output=True, text=True, check=True, timeout=180)


@pytest.fixture
def laid_out(chromium, tmp_path):
    def frame(path, medium):
        """Without the page's own ban on scripts, so that any injected script would run."""
        assert Path(path).stat().st_size < 2_000_000
        page = re.sub(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", Path(path).read_text(encoding="utf-8"))
        if medium == "paper":
            page = page.replace("@media print", "@media all").replace("@media screen", "@media print")
        return f'<iframe width="{_WIDTHS[medium]}" height="900" frameborder="0" srcdoc="{html.escape(page)}"></iframe>'

    def measure(**paths):
        """What is seen of each page, by its name and the medium."""
        views = [(name, medium) for name in paths for medium in _WIDTHS]
        probed = tmp_path / "probed.html"
        frames = "".join(frame(paths[name], medium) for name, medium in views)
        probed.write_text(f'<!DOCTYPE html><meta charset="utf-8"><body>{frames}{_PROBE}', encoding="utf-8")
        dom = chromium("--dump-dom", probed.as_uri()).stdout
        found = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
        seen = dict(zip(views, found, strict=True))
        assert {view: each["faults"][:5] for view, each in seen.items() if each["faults"] or each["fetched"]} == {}
        return seen

    return measure


def test_each_page_opens_with_its_answer_and_fits(hiring, lender, laid_out):
    seen = laid_out(
        hiring=hiring.audit["report"],
        law=hiring.audit["local_law_144_summary"],
        audit=lender.audit["report"],
        version=lender.version["report"],
        comparison=lender.comparison["report"],
        monitoring=lender.monitoring["report"],
        index=lender.monitoring["index"],
    )
    assert max(each["answer"] for each in seen.values()) < 200
    assert seen["monitoring", "desk"]["first_chart"] < 600 and seen["hiring", "desk"]["first_ratio"] < 800
    for medium in _WIDTHS:
        left_of_the_line = {name for name, is_left in seen["hiring", medium]["ratios"] if is_left}
        assert left_of_the_line == {"Black", "Male / Black", "Female / Black", "Male / Asian"}


@pytest.mark.parametrize("groups", [2, 200])
def test_few_groups_and_many(site, laid_out, groups):
    frame = many_groups(groups, 40_000)
    site.write("scores/a.parquet", frame.with_columns(pl.col("score").round(1)))
    audit = site.ok("audit", "--threshold", 0.5)
    site.ok("fit", "--criterion", "demographic_parity", "--tolerance", 0.5)
    seen = laid_out(audit=audit["report"], version=site.ok("report", 1)["report"])
    # A screen folds a long list, and paper has it all.
    assert len(seen["audit", "phone"]["ratios"]) == min(groups, 12)
    for page in ("audit", "version"):
        assert seen[page, "paper"]["charts"] >= 3
        assert all(name in seen[page, "paper"]["text"] for name in frame["group"].unique())


def test_every_page_with_hostile_names(site, laid_out, chromium, tmp_path):
    shares = dict.fromkeys([*HOSTILE, "W" * 300, "\u202eright to left"], 1 / 8)
    site.write("scores/history.parquet", people(8000, shares=shares).with_columns(pl.col("score").round(2)))
    site.ok("fit")
    site.ok("promote", 1)
    for offset in range(3):
        site.night(offset, 4000, shares=shares, shift={HOSTILE[0]: -offset})
    site.ok("apply", "--from", day(0), "--to", day(2))
    site.ok("monitor", "--from", day(0), "--to", day(2), status=3)
    commands = {
        "monitoring": ["report"],
        "version": ["report", 1],
        "comparison": ["compare", "--report"],
        "audit": ["audit", "--by", "label"],
        "alternatives": ["alternatives", "--score", "score", "--threshold", 0.5],
    }
    pages = {name: site.ok(*command)["report"] for name, command in commands.items()}
    for seen in laid_out(**pages, index=site.store / "index.html").values():
        assert seen["title"].startswith("test") and HOSTILE[0] in seen["text"]
    chromium(f"--print-to-pdf={tmp_path / 'audit.pdf'}", Path(pages["audit"]).as_uri())
    assert (tmp_path / "audit.pdf").read_bytes().startswith(b"%PDF")
