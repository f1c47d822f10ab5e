"""`fairops.audit`, `compare` and `alternatives` on tables in memory, against the commands and plain counting."""

import html
import inspect
import io
import pickle
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pydantic_core import from_json, to_json

import fairops
from fairops.config.settings import FitSettings
from tests.support import people

KINDS = {
    pl.DataFrame: lambda frame: frame.cast({"group": pl.Categorical}),
    pl.LazyFrame: pl.DataFrame.lazy,
    pd.DataFrame: lambda frame: frame.to_pandas().astype({"group": "category"}).assign(junk=object()),
    pa.Table: pl.DataFrame.to_arrow,
}
ROOT = Path(__file__).parents[1]
COLUMNS = {"groups": "group", "decision": "approved", "label": "label"}


def applicants(rows=900):
    random = np.random.default_rng(4)
    return people(rows).with_columns(
        approved=(pl.col("score") > 0.5).cast(pl.Int8),
        screened=(pl.col("score") > 0.3).cast(pl.Int8),
        other=pl.col("score") + random.normal(0, 0.1, rows),
        sex=pl.Series(random.choice(["F", "M"], rows)),
        office=pl.Series(random.integers(1, 4, rows)),
        income=pl.Series(random.normal(50, 10, rows).round()),
        apr=pl.Series(random.normal(9, 2, rows).round(1)),
        heft=pl.Series(random.integers(1, 4, rows)),
    )


FRAME = applicants()


def collect(table):
    return table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table)


def count_by_hand(frame):
    approved, label = pl.col("approved"), pl.col("label")
    rates = [approved.count(), approved.mean().alias("rate"), approved.filter(label == 1).mean().alias("tpr")]
    return frame.drop_nulls("group").group_by("group").agg(rates).sort("group").rows()


def read_rates(audit, column="group"):
    return collect(audit.rates).select(column, "count", "selection_rate", "tpr").rows()


def page_of(report):
    return html.unescape(re.search(r'srcdoc="([^"]*)"', report._repr_html_())[1])


def assert_advises_no_command(report):
    text = re.sub(r"<style>.*?</style>|<[^>]*>", "", report.to_html(), flags=re.DOTALL)
    assert not re.findall(r"fairops (?:audit|fit|alternatives).*| --[a-z].*|.*\.(?:csv|toml)|this folder", text)


def without(result, *keys):
    """A result as JSON has it, less some keys and the name of its source."""

    kept = {key: value for key, value in result.items() if key not in ("name", *keys)}
    return from_json(to_json(kept).replace(b"the table", b"scores"))


@pytest.mark.parametrize("kind", KINDS)
def test_results_are_tables_of_the_same_kind(kind):
    audit = fairops.audit(KINDS[kind](FRAME), **COLUMNS)
    names = [name for name, each in vars(type(audit)).items() if name[0] != "_" and hasattr(each, "attrname")]
    assert len(names) > 8 and all(isinstance(getattr(audit, name), kind) for name in names)
    assert read_rates(audit) == count_by_hand(FRAME)
    assert collect(audit.overall)["selection_rate"].item() == FRAME["approved"].mean()
    assert collect(audit.rates).columns[:6] == ["by", "group", "count", "selected", "selection_rate", "impact_ratio"]


def test_an_audit_has_the_commands_figures_and_tables(site):
    analyses = {"by": ["office"], "controls": ["income"], "amounts": ["apr"], "stages": ["screened", "approved"]}
    columns = {"groups": ["group", "sex"], "decision": "approved", "weight": "heft", "person": "id"}
    site.configure(scores=columns, audit=analyses).write("scores/all.parquet", FRAME)
    printed = site.ok("audit", "--reference", "Birch")
    audit = fairops.audit(FRAME, score="score", label="label", date="day", reference="Birch", **columns, **analyses)
    own = without(audit.describe(), "comparison", "notes", "findings")
    assert own == {key: printed[key] for key in own}
    assert len(audit.notes) == len(printed["notes"]) and "list it in categories=" in " ".join(audit.notes)
    for name in ("rates", "gaps", "segments", "stratified", "adjusted", "amounts", "stages", "calibration"):
        written = pl.read_csv(Path(printed["restricted_folder"] or printed["folder"], "tables", f"{name}.csv"))
        written = written.rename(lambda column: column.removeprefix("group."))
        table = getattr(audit, name)
        assert set(table.columns) == set(written.columns)
        assert (
            pl.read_csv(io.StringIO(table.select(written.columns).write_csv()))
            .drop("withheld", strict=False)
            .equals(written.drop("withheld", strict=False))
        ), name


def test_a_comparison_is_the_commands(site):
    frame = FRAME.head(300)
    site.write("scores/all.parquet", frame)
    comparison = fairops.compare(
        frame.to_pandas(), score="score", label="label", groups="group", false_positive_cost=2, cost_unit="USD"
    )
    own, printed = without(comparison.describe(), "data"), site.ok("compare", "--false-positive-cost", 2)
    assert own == {key: printed[key] for key in own}
    assert comparison.criteria["expected_loss"].tolist() == [rule["expected_loss"] for rule in printed["criteria"]]
    assert comparison.rates.query("name == 'equal_opportunity'")["tpr"].round(9).nunique() == 1
    assert comparison.frontier["tpr_gap"].le(comparison.frontier["tolerance"] + 1e-9).all()
    assert "<svg" in page_of(comparison) and "equalized_odds" in repr(comparison)
    assert "USD" in comparison.to_html()
    assert_advises_no_command(comparison)


def test_a_search_is_the_commands(site):
    site.configure(scores={"date": None}).write("scores/all.parquet", FRAME)
    search = fairops.alternatives(
        FRAME.to_arrow(), ["other", "income"], score="score", threshold=0.5, label="label", groups="group", person="id"
    )
    printed = site.ok("alternatives", "--score", "other", "--score", "income", "--threshold", 0.5)
    own = without(search.describe())
    assert own == {key: printed[key] for key in own}
    assert search.candidates["score"].to_pylist() == ["score", "other", "income"]
    assert (search.rates.num_rows, search.frontier.num_rows) == (9, len(printed["frontier"]))
    assert (search.verdict, search.recommended) == (printed["verdict"], printed["recommended"])
    assert "income" in page_of(search)
    assert_advises_no_command(search)


def test_no_file_is_left_and_a_store_in_the_working_folder_is_not_read(live, monkeypatch, tmp_path):
    live.night(0)
    live.apply(0)
    monkeypatch.chdir(live.folder)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = set(tmp_path.rglob("*"))
    audit = fairops.audit(FRAME, **COLUMNS, person="office")
    search = fairops.alternatives(FRAME, "other", **COLUMNS)
    with pytest.raises(fairops.Refused):
        fairops.audit(FRAME, **COLUMNS | {"label": "sex"})
    assert audit.describe()["subject"]["kind"] == "column" and page_of(audit) and page_of(search)
    assert set(tmp_path.rglob("*")) == before


def test_every_way_that_pandas_writes_a_missing_value():
    gaps = {"group": 11, "approved": 13, "label": 7}
    frame = FRAME.with_columns(pl.when(pl.col("id") % n > 0).then(name) for name, n in gaps.items())
    plain = frame.to_pandas()  # NaN, in columns of floats
    for table in (
        plain,
        plain.astype({"approved": "boolean", "label": "Int8", "group": "string"}),
        plain.astype({"approved": "category", "label": object, "group": object}),
        plain.astype({"approved": "Float64", "label": "Sparse[float]", "group": "category"}),
        plain.convert_dtypes(dtype_backend="pyarrow"),
        frame.with_columns(pl.col("approved", "label").cast(pl.Float32).fill_null(float("nan"))),
    ):
        audit = fairops.audit(table, **COLUMNS)
        assert read_rates(audit) == count_by_hand(frame)
        assert audit.describe()["tables"][0]["unknown"] > 0


def test_an_index_and_names_that_are_not_text():
    frame, expected = FRAME.select("group", "approved", "label").to_pandas(), count_by_hand(FRAME)
    indexed = frame.set_index("group").sample(frac=1, random_state=0)
    assert read_rates(fairops.audit(indexed, **COLUMNS)) == expected
    numbered = frame.set_axis(range(3), axis=1)
    assert read_rates(fairops.audit(numbered, groups=0, decision=np.int64(1), label=2), "0") == expected
    nested = frame.set_axis(pd.MultiIndex.from_tuples([("x", "race"), ("y", "made"), ("y", "true")]), axis=1)
    for groups in (("x", "race"), nested.columns[:1]):
        audit = fairops.audit(nested, groups=groups, decision=("y", "made"), label=("y", "true"))
        assert read_rates(audit, "('x', 'race')") == expected
    clashing = fairops.audit(frame.rename(columns={"group": "count"}), **COLUMNS | {"groups": "count"})
    assert read_rates(clashing, "group.count") == expected


def test_values_may_be_codes_bands_and_numpy():
    frame = FRAME.to_pandas().assign(band=lambda rows: pd.cut(rows["income"], [0, 50, 200]))
    audit = fairops.audit(
        frame,
        groups=["office", "band"],
        score="score",
        threshold=np.array([0.5, 0.7]),
        by=iter(["day"]),
        label="label",
        favorable=np.int8(0),
        reference={"office": 2},
        merge={"office": {"rest": np.array([1, 3])}},
    )
    assert audit.rates["band"].dropna().unique().tolist() == ["(0, 50]", "(50, 200]"]
    assert audit.rates.set_index("office").query("by == 'office'")["impact_ratio"]["2"] == 1
    assert audit.overall["favorable"].item() == (frame["label"] == 0).sum()
    assert audit.thresholds["threshold"].unique().tolist() == [0.5, 0.7]
    assert set(audit.segments["segment.day"]) == {str(FRAME["day"][0])}
    assert audit.rates["significant"].dtype == "boolean"


def test_categorical_types_say_what_is_a_code_and_which_tier_is_lowest():
    order = ["low", "middle", "high"]
    frame = FRAME.with_columns(grade=pl.col("heft").replace_strict(dict(enumerate(order, start=1))))
    asked = {**COLUMNS, "controls": "office", "amounts": "grade"}
    told = fairops.audit(frame, **asked, categories="office", tiers={"grade": order}).describe()
    typed = frame.to_pandas().astype({"office": "category", "grade": pd.CategoricalDtype(order, ordered=True)})
    enums = frame.cast({"grade": pl.Enum(order), "office": pl.String}).cast({"office": pl.Enum(["1", "2", "3"])})
    for table in (typed, pa.Table.from_pandas(typed), enums):
        assert fairops.audit(table, **asked).describe() == told


def test_groups_known_only_as_probabilities_are_the_commands(site):
    frame = FRAME.with_columns(
        p=pl.when(pl.col("group") == "Alder").then(0.9).otherwise(0.1) * (1 - pl.col("heft") / 50)
    )
    frame = frame.with_columns(q=1 - pl.col("p"), said=pl.when(pl.col("id") < 99).then(pl.col("group") == "Alder"))
    frame = frame.with_columns(pl.col("said").replace_strict({True: "A", False: "B"}, default=None))
    proxy = {"probabilities": {"race": {"A": "p", "B": "q"}}, "place": "office", "reported": {"race": "said"}}
    columns = {"groups": ["race"], "decision": "approved"}
    site.configure(scores={**columns, "score": None}, groups=proxy).write("scores/all.parquet", frame)
    audit = fairops.audit(frame.to_pandas(), label="label", person="id", **columns, **proxy)
    [table] = without(audit.describe())["tables"]
    assert table["estimated"] and [table] == site.ok("audit")["tables"]
    assert audit.overall["selection_rate"].item() == pytest.approx(FRAME["approved"].mean())
    search = fairops.alternatives(frame, "other", label="label", person="id", **columns, **proxy)
    assert without(search.describe())["candidates"] == site.ok("alternatives", "--score", "other")["candidates"]


def test_each_month_has_what_its_own_rows_give():
    frame = FRAME.with_columns(day=pl.date(2025, 1 + pl.col("id") % 2, 1))
    asked = {**COLUMNS, "amounts": "apr", "reference": "Alder"}
    audit, february = fairops.audit(frame, date="day", **asked), fairops.audit(frame[1::2], **asked)
    assert audit.months.filter(month="2025-02")["tpr"].equals(february.rates["tpr"])
    means = audit.by_month("amounts").filter(month="2025-02", among="everyone")["mean"]
    assert means.to_list() == pytest.approx(february.amounts.filter(among="everyone")["mean"].to_list())


MISTAKES = [
    (fairops.audit, {"decision": "aproved"}, r"no column 'aproved' \(decision=\).*Did you mean 'approved'"),
    (fairops.audit, {"groups": ["group", "race"]}, r"'race' \(groups=\)"),
    (fairops.audit, {"by": "branch"}, r"'branch' \(by=\)"),
    (fairops.audit, {"by": "group"}, r"^by= names 'group'"),
    (fairops.audit, {"decision": None}, "Pass decision= with"),
    (fairops.audit, {"threshold": 0.5}, "threshold= needs a score"),
    (fairops.audit, {"score": "score", "threshold": "high"}, "threshold= is not a number"),
    (fairops.audit, {"score": "score", "threshold": float("nan")}, "threshold= is nan"),
    (fairops.audit, {"score": "score", "prediction": "approved"}, "^set score or prediction"),
    (fairops.audit, {"decision": FRAME["approved"]}, "decision= takes a column's name"),
    (fairops.audit, {"groups": FRAME["group"].head(5)}, "groups= takes a column's name"),
    (fairops.audit, {"groups": FRAME["group"].to_numpy()}, "groups= takes a column's name"),
    (fairops.audit, {"decision": pl.col("score") > 0.5}, "decision= takes a column's name"),
    (fairops.audit, {"decision": "score"}, "Pass it as score=, with the cut-off in threshold="),
    (fairops.audit, {"groups": []}, "^groups= "),
    (fairops.audit, {"label": "office"}, "favorable=, unfavorable=, or pending="),
    (fairops.audit, {"decision": "sex"}, "accepted=, declined=, or undecided="),
    (fairops.audit, {"label": None, "favorable": "paid"}, "Pass label="),
    (fairops.audit, {"reference": "Oak"}, "^reference= 'Oak' does not name"),
    (fairops.audit, {"weight_is": "people"}, "^weight_is= should be 'sampling' or 'count'"),
    (fairops.audit, {"probabilities": {"group": "other"}}, "probabilities= has the wrong form"),
    (fairops.audit, {"probabilities": {"group": {"A": "score", "B": "p"}}}, r"no column 'p' \(probabilities=\)"),
    (fairops.audit, {"frame": FRAME.head(0)}, "no rows to audit.\nCheck the table"),
    (fairops.audit, {"frame": FRAME.rows()}, "A list is not a table"),
    (fairops.audit, {"frame": FRAME.rename({"sex": "scores.x"}), "decision": "scores.x"}, r"^the table: scores\.x "),
    (fairops.compare, {"score": None}, "Pass score="),
    (fairops.compare, {"tolerance": 5}, "^tolerance= should be less than or equal to 1"),
    (fairops.compare, {"higher_is_better": False}, "Set higher_is_better=True, or set favorable="),
    (fairops.compare, {"frame": FRAME.with_columns(label=None)}, "label="),
    (fairops.alternatives, {"scores": ["other", "best"]}, r"no column 'best' \(scores="),
    (fairops.alternatives, {"scores": []}, "List them in scores="),
    (fairops.alternatives, {"decision": None}, "Pass score= with the cut-off in threshold="),
    (fairops.alternatives, {"score": "score", "threshold": 7}, "Check threshold= against the scale of score=, or pass"),
    (fairops.alternatives, {"max_loss_increase": 5}, "^max_loss_increase= is 5"),
]


@pytest.mark.parametrize(("verb", "changes", "expected"), MISTAKES, ids=[each[2][:30] for each in MISTAKES])
def test_errors_name_keywords_that_exist(verb, changes, expected):
    usual = {
        fairops.audit: COLUMNS,
        fairops.compare: {"groups": "group", "score": "score", "label": "label"},
        fairops.alternatives: {**COLUMNS, "scores": "other"},
    }
    with pytest.raises(fairops.Refused, match=f"(?s){expected}") as refusal:
        verb(**{"frame": FRAME, **usual[verb], **changes})
    text = str(refusal.value).replace("scores.x", "")
    assert not re.search(r"\b(scores|groups|outcomes|audit|fit)\.[a-z]|--[a-z]|\.toml|\bflag\b|\bsetting", text)
    assert set(re.findall(r"(\w+)=(?![A-Z][a-z]+,)", text)) - {"group"} <= inspect.signature(verb).parameters.keys()


def test_the_page_stands_in_a_frame_and_users_text_stays_text():
    hostile = '"></iframe><script>alert(1)</script>'
    audit = fairops.audit(FRAME.with_columns(pl.col("group").replace("Cedar", hostile)), **COLUMNS, score="score")
    assert re.fullmatch(r"<iframe [^<>]*></iframe>", audit._repr_html_())
    page = page_of(audit)
    assert "<svg" in page and "<script" not in page and "alert(1)" in page
    assert "<code>controls=</code>" in page and repr(audit).startswith(audit.answer)
    assert_advises_no_command(audit)
    assert pickle.loads(pickle.dumps(audit)).rates.equals(audit.rates)


def test_the_manual_runs_as_written_and_lists_every_keyword():
    manual = (ROOT / "docs/notebook.md").read_text()
    names = {"loans": FRAME.head(300).rename({"group": "race", "label": "repaid", "other": "challenger"}).to_pandas()}
    for block in re.findall(r"```python\n(.*?)```", manual, re.DOTALL):
        exec(block, names)
    assert len(names["search"].candidates) == 2
    for verb in (fairops.audit, fairops.compare, fairops.alternatives):
        keywords = inspect.signature(verb).parameters.keys() - {"frame", *FitSettings.model_fields}
        assert [keyword for keyword in keywords if f"`{keyword}`" not in manual] == []
    assert FitSettings.model_fields.keys() <= inspect.signature(fairops.compare).parameters.keys()


@pytest.mark.integration
def test_the_example_runs_in_jupyter(tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))  # so that no kernel of the user's is found
    (folder := tmp_path / "work").mkdir()
    notebook = nbformat.read(ROOT / "examples/loans.ipynb", as_version=4)
    tpr_gap_fell = "bool(after.gaps.value[1] < audit.gaps.value[1] / 4)"
    conclusions = f"search.verdict, audit.rates.below_four_fifths.tolist(), {tpr_gap_fell}"
    notebook.cells.append(nbformat.v4.new_code_cell(conclusions))
    NotebookClient(notebook, timeout=600).execute(cwd=str(folder))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert {output.output_type for output in outputs} == {"execute_result"}, "no warning and no progress bar"
    assert outputs[-1].data["text/plain"] == "('recommended', [False, True, True], True)"
    pages = [output.data["text/html"] for output in outputs if "<iframe" in output.data.get("text/html", "")]
    assert len(pages) == 3 and all("&lt;svg" in page for page in pages)
    assert not list(folder.iterdir())


@pytest.mark.parametrize("higher_is_better", [True, False])
def test_a_predictor_shows_its_rule_and_evidence(higher_is_better):
    frame = FRAME.with_columns(
        pl.col("score") * (1 if higher_is_better else -1), pl.col("group").replace("Cedar", "<b>")
    )
    predictor = fairops.fit(
        frame, score="score", label="label", groups="group", higher_is_better=higher_is_better, max_selection_rate=0.4
    )
    page = page_of(predictor)
    assert "<b>" not in page and "max_selection_rate=0.4" in page and f"{predictor.expected_loss:.4g}" in page
    for group, row in zip(predictor.groups, page.split("<tr>")[2:], strict=False):
        assert html.escape(group["group"]["group"]) in row and f"{group['tpr']:.1%}" in row
        assert all(f"{step['threshold']:.6g}" in row for step in group["steps"])
        bars = [(float(x), float(width)) for x, width in re.findall(r'x="([\d.]+)" width="([\d.]+)"', row)]
        assert len(bars) == sum(band["probability"] > 0 for band in group["bands"])
        assert sum(bars[0]) == pytest.approx(100) if higher_is_better else bars[0][0] == 0


def test_a_printed_comparison_has_its_unit_and_impact_ratios():
    frame = people(600).with_columns(pl.col("score").round(1))
    comparison = fairops.compare(frame, score="score", label="label", groups="group", cost_unit="EUR")
    loss = comparison.criteria.filter(name="demographic_parity")["expected_loss"].item()
    assert f"demographic_parity: {loss:.4f} EUR, lowest impact ratio 1.000" in repr(comparison)
