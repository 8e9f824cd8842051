"""What a notebook gives and gets: data in memory, results that show themselves, and the playground's own notebook."""

import ast
import json
import logging
import shutil
from html.parser import HTMLParser
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
import xarray as xr

import cllmate
from cllmate import InputError
from cllmate.demo.state import DemoState
from cllmate.evaluation.report import Report
from cllmate.events.graph import CausalGraph

NOTEBOOK = Path(__file__).parents[2] / "playground" / "table_to_map.ipynb"
MARKUP = "<script>$x$ & </td>"


class Shown(HTMLParser):
    def __init__(self, result):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(result._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_a_run_on_data_in_memory_is_the_run_on_its_files(
    trained, trained_overrides, data, tmp_path, caplog, monkeypatch
):
    events, weather = pd.read_json(data["events"], lines=True, precise_float=True), xr.load_dataset(data["weather"])
    out = shutil.copytree(trained, tmp_path / "run")
    stages = sorted(out.glob(".cllmate/*/*/*.safetensors"))
    caplog.set_level(logging.INFO, "cllmate")
    for unchanged in False, True:
        report = cllmate.run(
            events=events.copy(), weather=weather.copy(deep=True), out=out, overrides=trained_overrides
        )
        assert report == Report.found_in(trained)
        assert ("Nothing has changed" in caplog.text) == unchanged
    assert sorted(out.glob(".cllmate/*/*/*.safetensors")) == stages  # it resumed from all of them

    kept = json.loads((out / ".cllmate" / "inputs.json").read_text())
    found, given = DemoState.open(out, None, None), DemoState.open(trained, weather, events)
    assert found.sources.weather().days == given.sources.weather().days == list(weather.indexes["time"].date)
    assert found.notable == given.notable != []
    of_copy, of_memory = (cllmate.hindcast(out, own, "2020-07-01", "2020-07-02") for own in (kept["weather"], weather))
    xr.testing.assert_equal(of_copy, of_memory)
    assert cllmate.build_graph(events=kept["events"]) == cllmate.build_graph(events=data["events"])

    monkeypatch.setattr("cllmate.commands.run.load_dataset", lambda *_, **__: 1 / 0)  # once it has seen a change
    (wetter := weather.copy(deep=True)).tp[500, 3, 3] += 1
    for changed in {"events": events, "weather": wetter}, {"events": events[1:], "weather": weather}:
        with pytest.raises(ZeroDivisionError):
            cllmate.run(**changed, out=out, overrides=trained_overrides)
        assert len(list((out / ".cllmate" / "inputs").glob("weather*"))) == 1


@pytest.mark.parametrize("function", ["run", "train", "make_tables", "write_dataset", "build_graph"])
def test_swapped_data_is_named_as_such(simulated, tmp_path, function):
    with pytest.raises(InputError, match="If it lists events, give it as events="):
        getattr(cllmate, function)(events=simulated[1], weather=pd.DataFrame(simulated[0]), out=tmp_path)


def test_a_report_is_a_table_and_shows_itself(trained):
    report = Report.found_in(trained)
    scores = report.to_pandas().set_index(["forecaster", "lead", "metric"]).T.to_dict()
    assert scores["trees", 0, "f1"] == dict(report.scores["trees"]["f1"])
    assert scores["model", 0, "skill_any"] == dict(report.outlook.scores["model"]["skill_any"])
    events = report.outlook.to_pandas().set_index(["forecaster", "event"])
    of_any = report.outlook.by_event["model"]["any"]
    assert events.loc["model", "any"][["skill", "skill_low", "raised_hits"]].tolist() == [
        of_any.skill.value,
        of_any.skill.low,
        of_any.raised.hits,
    ]

    shown = Shown(report.model_copy(update={"scores": report.scores | {MARKUP: report.scores["trees"]}}))
    assert shown.tags == {"div", "p", "table", "thead", "tbody", "tr", "th", "td"}
    assert {MARKUP, report.trust} <= set(shown.texts)
    assert all(len(repr(own)) < 5000 for own in (report, report.outlook, cllmate.Forecaster.load(trained)))


def test_a_graph_is_a_table_and_shows_itself():
    graph = CausalGraph.from_counts({"rain": {"flood": 2, MARKUP: 3}, "flood": {}, MARKUP: {}})
    assert graph.to_pandas().to_dict("list") == {"cause": ["rain"] * 2, "effect": [MARKUP, "flood"], "reports": [3, 2]}
    assert Shown(graph).texts[-6:] == ["rain", MARKUP, "3", "rain", "flood", "2"]
    assert repr(graph) == "<CausalGraph of 3 events and 2 links>"


@pytest.mark.slow
def test_the_playgrounds_notebook_goes_from_a_table_to_a_map(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    brief = {"split": {"train_from": "2010-03-01", "test_from": "2010-05-01", "test_to": "2010-05-14"}}
    brief |= {"region": (33, -100, 38, -94), "encoder.min_reports": 1, "stage2.max_steps": 2, "evaluation.examples": 20}
    names, shown = {}, []
    for cell in (cell for cell in json.loads(NOTEBOOK.read_text())["cells"] if cell["cell_type"] == "code"):
        assert (cell["outputs"], cell["execution_count"]) == ([], None)
        statements = ast.parse("".join(cell["source"])).body
        last = (
            statements.pop().value
            if isinstance(statements[-1], ast.Expr)
            else ast.Constant(None, lineno=1, col_offset=0)
        )
        exec(compile(ast.Module(statements, []), NOTEBOOK, "exec"), names)
        shown.append(eval(compile(ast.Expression(last), NOTEBOOK, "eval"), names))
        if "parameters" in cell["metadata"].get("tags", ()):
            names["overrides"] |= tiny | brief

    assert all(Shown(result).tags & {"table", "iframe"} for result in shown[:-1] if result is not None)
    chances, tornadoes = names["axes"].collections
    assert 0 < chances.get_array().max() < 1
    assert len(tornadoes.get_offsets()) > 20
    plt.close("all")
