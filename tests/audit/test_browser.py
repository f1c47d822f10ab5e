"""The pages as Chromium lays them out."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.audit.support import HOSTILE, many_groups
from tests.support import day, unavailable

pytestmark = pytest.mark.integration

_QUIET = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
_QUIET += " --disable-component-update --disable-sync"
_PROBE = """<script>
const box = (node) => node.getBoundingClientRect(), faults = [];
const meet = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
for (const [parents, children] of [[".chart svg", "text"], [".charts", ".chart"], [".legend", "li"]])
  for (const parent of document.querySelectorAll(parents)) {
    const nodes = [...parent.querySelectorAll(children)], outer = box(parent);
    nodes.forEach((node, index) => {
      if (box(node).left < outer.left - 2 || box(node).right > outer.right + 2) faults.push("cut: " + node.textContent);
      for (const other of nodes.slice(index + 1))
        if (meet(box(node), box(other))) faults.push(`overlap: ${node.textContent} and ${other.textContent}`);
    });
  }
for (const node of document.querySelectorAll("html, .table, td, h4"))
  if (node.scrollWidth > node.clientWidth + 1) faults.push("too wide: " + node.textContent.slice(0, 60));
document.body.textContent = JSON.stringify({
  faults, title: document.title, text: document.body.innerText,
  charts: document.querySelectorAll(".chart svg").length, fetched: performance.getEntriesByType("resource").length,
});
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
    def measure(result, width=1200):
        """Without the page's own ban on scripts, so that the probe runs, and so would any injected script."""
        report = Path(result["report"])
        assert report.stat().st_size < 2_000_000
        page = re.sub(r'<meta http-equiv="Content-Security-Policy"[^>]*>', "", report.read_text(encoding="utf-8"))
        probed = tmp_path / "probed.html"
        probed.write_text(page + _PROBE, encoding="utf-8")
        dom = chromium(f"--window-size={width},900", "--dump-dom", probed.as_uri()).stdout
        seen = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))
        assert seen["faults"] == [] and seen["fetched"] == 0 and seen["charts"] >= 3
        return seen

    return measure


@pytest.mark.parametrize("groups", [2, 14, 200])
def test_nothing_overlaps_in_an_audit(site, laid_out, groups):
    site.write("scores/a.parquet", many_groups(groups, 40_000))
    result = site.ok("audit", "--threshold", 0.5)
    assert f"Group {groups - 1}" in laid_out(result)["text"]
    laid_out(result, width=900)


def test_every_page_with_hostile_names(site, laid_out, chromium, tmp_path):
    shares = dict.fromkeys([*HOSTILE, "W" * 300, "\u202eright to left"], 1 / 8)
    site.go_live(8000, shares=shares)
    for offset in range(3):
        site.night(offset, 4000, shares=shares, shift={HOSTILE[0]: -offset})
    site.ok("apply", "--from", day(0), "--to", day(2))
    site.ok("monitor", "--from", day(0), "--to", day(2), status=3)
    for command in (["report"], ["report", 1], ["compare", "--report"], ["audit"]):
        result = site.ok(*command)
        seen = laid_out(result)
        assert seen["title"].startswith("test: ") and HOSTILE[0] in seen["text"]
    chromium(f"--print-to-pdf={tmp_path / 'audit.pdf'}", Path(result["report"]).as_uri())
    assert (tmp_path / "audit.pdf").read_bytes().startswith(b"%PDF")
