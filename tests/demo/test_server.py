"""What the demo finds, whom it lets in, and its API."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from math import inf

import pytest
import requests
from browsing import served
from gradio_client import Client
from gradio_client.exceptions import AppError

import cllmate
from cllmate import InputError
from cllmate.demo import actions
from cllmate.demo.reading import span_of
from cllmate.demo.reported import Reported
from cllmate.demo.sources import WeatherSources
from cllmate.demo.state import DemoState
from cllmate.demo.views import Choices, View
from cllmate.events.record import Event
from cllmate.geo.geometry import Box


def test_twenty_requests_at_once_each_get_their_own_answer(trained, data):
    model = cllmate.Forecaster.load(trained)
    asked = [(str(date(2020, 7, 1) + timedelta(i)), f"{30 + i / 2},-152") for i in range(18)]
    asked += [(None, "midvale"), ("2020-07-01", None)]
    with served(trained) as url, ThreadPoolExecutor(20) as pool:
        client = Client(url, verbose=False, analytics_enabled=False)
        answers = list(pool.map(lambda question: client.predict(*question, api_name="/forecast"), asked))
        assert client.predict(" ", "midvale", api_name="/forecast") == answers[18]
        for day, words in ("1999-01-01", "no weather for 1999-01-01"), (7, "is not a date"):
            with pytest.raises(AppError, match=words):
                client.predict(day, "midvale", api_name="/forecast")
        private = [trained / "model" / "cllmate.json", data["events"], "pyproject.toml"]
        assert {requests.get(f"{url}gradio_api/file={file}").status_code for file in private} == {403}
    assert answers == [
        cllmate.forecast(model, data["weather"], *question).model_dump(mode="json") for question in asked
    ]


def test_a_password_guards_the_page_and_another_host_needs_one(trained):
    with served(trained, password="sésame") as url:
        assert url.startswith("http://127.0.0.1:")
        assert requests.post(f"{url}gradio_api/call/forecast", json={"data": ["", "midvale"]}).status_code == 401
        tried = [("a", "wrong"), ("", ""), ("a", "sésame"), ("", "sésame")]
        logins = [requests.post(f"{url}login", {"username": name, "password": word}) for name, word in tried]
        assert [login.status_code for login in logins] == [400, 400, 200, 200]
        client = Client(url, auth=("", "sésame"), verbose=False, analytics_enabled=False)
        assert client.predict("", "midvale", api_name="/forecast")["forecasts"]
    with pytest.raises(InputError, match="CLLMATE_PASSWORD"):
        cllmate.serve(trained, host="0.0.0.0")


def test_with_no_model_the_page_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with served() as url:
        assert "cllmate run quick --sample" in requests.get(f"{url}config").text


@pytest.mark.parametrize(("inside", "named"), [("model", "."), ("model", None), ("model", ".."), (".", ".")])
def test_a_run_is_found_from_inside_its_folders(trained, data, monkeypatch, inside, named):
    monkeypatch.chdir(trained / inside)
    state = DemoState.open(named, None, None)

    assert state.report == (trained / "report.html").read_text(encoding="utf-8")
    assert state.sources.own == str(data["weather"])


def test_a_model_without_its_run_waits_for_an_upload(trained, data, tmp_path):
    state = DemoState.open(shutil.copytree(trained / "model", tmp_path / "copy"), None, None)
    choices, _ = actions.arrive(state, Choices(), {"map": "nonsense", "lead": "9"})
    with pytest.raises(InputError, match="Upload yours"):
        View(state, choices).require_weather()

    view = View(state, actions.upload(state, choices, (str(data["weather"]),)).choices)
    assert (view.valid_day, view.map.width) == (date(2020, 9, 26), 2 * choices.width)
    assert state.report is None and state.reported.on(view.valid_day) is None


def test_weather_that_is_replaced_is_read_anew(simulated, tmp_path):
    sources, lengths = WeatherSources(tmp_path / "latest.nc", ()), []
    for days in 3, 4:
        simulated[1].isel(time=slice(days)).to_netcdf(draft := tmp_path / "draft.nc")
        os.utime(draft, (days, days))
        draft.replace(sources.own)
        assert sources.weather() is sources.weather()
        lengths.append(len(sources.weather().days))
    sources.close()
    assert lengths == [3, 4]


def test_an_upload_that_the_server_has_deleted_is_dropped_with_a_notice(tmp_path):
    choices, notice = actions.without_expired(Choices("2020-01-01", uploaded=(str(tmp_path / "gone.nc"),)))
    assert choices == Choices("2020-01-01")
    assert "Upload it again" in notice


def test_a_day_beyond_the_events_is_unknown_and_a_box_counts_wherever_it_reaches():
    hail = Event(id="1", event="hail", date="2020-01-01", lat=10, lon=10)
    flood = Event(id="2", event="flood", date="2020-01-03", lat=10, lon=10, box=Box(8, 8, 12, 12))
    reported, beside = Reported([hail, flood], Box(0, 0, 20, 20)), Box(10.5, 10.5, 11.5, 11.5)
    assert [reported.counts(date(2020, 1, day), beside) for day in range(1, 5)] == [[], [], [("flood", 1)], None]


def test_each_word_of_a_scale_is_explained_by_its_limits():
    scale = {"dry": 0.3, "damp": 3, "wet": inf}
    assert [span_of(word, scale) for word in scale] == ["under 0.3", "0.3 to 3", "at least 3"]
