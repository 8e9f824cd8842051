"""The page in a headless browser. The tests share that browser, and a server where they can."""

import json
import re
import shutil
from collections import Counter
from datetime import date
from urllib.parse import urlsplit

import numpy as np
import pytest
import xarray as xr
from browsing import DESKTOP, PHONE, Visitor, served
from PIL import ImageColor
from playwright.sync_api import expect, sync_playwright

import cllmate
from cllmate.events.record import event_lines
from cllmate.forecasting.canvas import INK
from cllmate.forecasting.records import percent

pytestmark = pytest.mark.slow

NO = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
ALL_DAYS = "2018-01-02 to 2020-09-26"  # the simulator's 1,000, less the first, as the model reads two


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=NO).new_context()


@pytest.fixture
def visit(browser):
    """Opens a page, which may ask nothing of any other host, and may have no error in a script."""
    page, faults = browser.new_page(), []
    page.on("request", lambda request: urlsplit(request.url).hostname in (None, "127.0.0.1") or faults.append(request))
    page.on("pageerror", faults.append)

    def visit(url, screen=DESKTOP):
        page.set_viewport_size(screen)
        page.goto(url)
        return Visitor(page)

    yield visit
    page.close()
    assert not faults


@pytest.fixture(scope="module")
def url(trained):
    with served(trained) as url:
        yield url


def test_it_opens_on_a_map_with_the_reports_and_a_click_gives_the_card(url, visit, simulated, trained, data):
    tested = [event for event in simulated[0] if event.date.year == 2020 and event.event != "crop damage"]
    visitor = visit(url)
    shortcut = visitor.page.get_by_role("button", name=re.compile(", 2020-")).first
    hazard, day = shortcut.inner_text().split(", ")
    expect(visitor.heading).to_have_text(re.compile(f"Chance of any report on ... {day}"))
    shortcut.click()
    expect(visitor.heading).to_contain_text(f"Chance of {hazard}")
    days = Counter(str(event.date) for event in tested if event.event == hazard)
    assert days[day] == max(days.values())
    expect(visitor.map).to_contain_text(f"Weather of {day} from weather.nc")
    expect(visitor.page.locator("#reported")).to_contain_text(f"{hazard} ({days[day]})")
    expect(visitor.answer).to_contain_text(re.compile(f"Raised somewhere in the region[^.]*{hazard}[^.]*Click"))

    with_reports, source = np.asarray(visitor.picture()), visitor.image.get_attribute("src")
    visitor.page.get_by_label("Show reports").uncheck()
    expect(visitor.image).not_to_have_attribute("src", source)
    without = np.asarray(visitor.picture())
    y, x = np.argwhere(((with_reports == ImageColor.getrgb(INK)) & (without != with_reports)).all(-1))[0]
    scale = visitor.image.bounding_box()["width"] / without.shape[1]
    visitor.image.click(position={"x": x * scale, "y": y * scale})  # on a report's dot
    visitor.sees_card(day)
    expect(visitor.page.locator("#reported")).to_contain_text(f"{hazard} (1)")
    expect(visitor.page.locator("#reported")).not_to_contain_text(re.compile(r"201\d-"))
    expect(visitor.page.locator("#similar")).to_contain_text(re.compile(r"201\d-"))
    (forecast,) = cllmate.forecast(trained, data["weather"], day, visitor.place.input_value()).forecasts
    assert forecast.area.centre in {e.point for e in tested if (str(e.date), e.event) == (day, hazard)}
    expect(visitor.answer).to_contain_text(f"{percent(forecast.chance)} (usually {percent(forecast.usual)}")

    visitor.choose("Hazard", "heatwave")
    expect(visitor.heading).to_contain_text("Chance of heatwave")
    visitor.choose("Hazard", "weather: rain")
    expect(visitor.heading).to_contain_text("Rain on")
    visitor.sees_card(day)

    visitor.page.get_by_role("tab", name="Report").click()
    expect(visitor.page.frame_locator(".cl-report").locator("body")).to_contain_text("climatology")


def test_days_are_stepped_through_and_mistakes_say_what_there_is(url, visit):
    visitor = visit(f"{url}?date=2020-08-10&map=heatwave&place=southbay")
    visitor.sees_card("Southbay.*2020-08-10")
    expect(visitor.page.locator("#prompt")).to_be_hidden()
    reading = visitor.reading()
    month, _, _, *words = visitor.page.locator("#prompt").inner_text().splitlines()[-1].split()
    assert reading.locator("dt").all_inner_texts()[:5] == ["August", "A D", *words[:3]] and month == "August"
    expect(reading).to_contain_text("map square")

    for _ in range(3):  # without waiting for the maps
        visitor.press("Day ▶")
    expect(visitor.heading).to_have_text("Chance of heatwave on Thu 2020-08-13")
    visitor.sees_card("Southbay.*2020-08-13")
    visitor.date.fill("2020-09-26")
    visitor.press("Day ▶")
    expect(visitor.message).to_contain_text("2020-09-26 is the last day")
    visitor.press("◀ Day")
    expect(visitor.heading).to_contain_text("2020-09-25")

    for day, words in ("1999-01-01", "no weather for 1999-01-01"), ("soon", "YYYY-MM-DD"), ("2018-01-01", "too few"):
        visitor.ask(day, "midvale")
        expect(visitor.message).to_contain_text(re.compile(f"{words}.* {ALL_DAYS}"))
        expect(visitor.message).not_to_contain_text(re.compile("--|/"))
        expect(visitor.image).to_have_count(0)
        expect(visitor.answer).to_have_text("")
    for place, words in ("95,10", "not on Earth"), ("<img src=x onerror=alert(1)>",) * 2, ("10,10", "outside"):
        visitor.ask("2020-08-10", place)
        expect(visitor.answer).to_contain_text(words)
        expect(visitor.answer).not_to_contain_text("--")
        expect(visitor.heading).to_contain_text("2020-08-10")
    expect(visitor.message).to_be_hidden()


def test_uploads_keep_the_date_come_in_parts_and_do_no_harm_when_refused(url, visit, simulated, tmp_path):
    march = simulated[1].sel(time=slice("2020-03-01", "2020-03-09")).drop_sel(time="2020-03-05")
    march[["t2m"]].to_netcdf(tmp_path / "warmth.nc")
    march[["u10", "v10", "tp"]].to_netcdf(tmp_path / "rest.nc")
    march.assign_coords(longitude=march.longitude + 100).to_netcdf(tmp_path / "elsewhere.nc")
    (tmp_path / "bad.nc").write_text("<html>sign in</html>")
    visitor = visit(f"{url}?date=2020-08-10&place=midvale")
    visitor.sees_card("Midvale")

    for file, words in ("bad.nc", r"in use\. bad.nc is not a weather file"), ("elsewhere.nc", "its region"):
        visitor.upload(tmp_path / file)
        expect(visitor.message).to_contain_text(re.compile(words))
        expect(visitor.map).to_contain_text("Weather of 2020-08-10 from weather.nc")
    visitor.ask("2020-08-11", "southbay")
    visitor.sees_card("Southbay.*2020-08-11")
    expect(visitor.message).to_be_hidden()

    visitor.date.fill("2020-03-04")
    visitor.upload(tmp_path / "warmth.nc")
    expect(visitor.message).to_contain_text("warmth.nc: no u10, v10, tp. Add")
    visitor.upload(tmp_path / "rest.nc")
    expect(visitor.map).to_contain_text(re.compile(r"Weather of 2020-03-04 from [\s\S]* your upload"))
    expect(visitor.date).to_have_value("2020-03-04")
    visitor.press("Day ▶")  # over the missing day, and the one that has no day before it
    visitor.sees_card("2020-03-07")

    visitor.press("Stop using my upload")
    expect(visitor.map).to_contain_text("Weather of 2020-03-07 from weather.nc")
    visitor.date.fill("2020-08-10")
    visitor.upload(tmp_path / "warmth.nc", tmp_path / "rest.nc")
    expect(visitor.message).to_contain_text("2020-03-07 to 2020-03-09, so the date has moved from 2020-08-10")
    visitor.sees_card("2020-03-09")


def test_on_a_phone_answers_and_errors_are_on_the_screen(url, visit, simulated):
    visitor = visit(url, PHONE)
    expect(visitor.image).to_be_in_viewport(ratio=0.5)
    assert visitor.picture().width <= 2 * PHONE["width"]  # so its lettering is not shrunk
    visitor.ask("2020-08-10", "southbay")
    visitor.sees_card("Southbay")
    expect(visitor.answer.locator(".cl-verdict")).to_be_in_viewport(ratio=1)
    for day, place in ("1999-01-01", "southbay"), ("2020-08-10", "95,10"):
        visitor.ask(day, place)
        panel = visitor.message if place == "southbay" else visitor.answer
        expect(panel.get_by_role("alert")).to_be_in_viewport(ratio=1)

    names = {event.id: event.event for event in simulated[0]}
    trained_on = (event for event in simulated[0] if event.date.year < 2020 and event.event == "rainstorm")
    at_most = sum(names[id] == "flooding" for event in trained_on for id in event.effects)
    visitor.page.get_by_role("tab", name="Causal graph").click()
    event, links = visitor.page.get_by_label("Event", exact=True), visitor.page.locator("#links")
    expect(links).to_contain_text("rainstorm -> flooding")
    count = int(re.search(r"(\d+) +rainstorm -> flooding", links.inner_text())[1])
    assert 0.7 * at_most <= count <= at_most  # less those of the validation weeks
    event.fill("floods")
    event.press("Enter")
    expect(links).to_contain_text(re.compile(rf"Causes of flooding\s+{count} +rainstorm"))
    expect(visitor.page.locator("#graph img")).to_be_in_viewport(ratio=0.5)
    assert visitor.page.locator("#graph img").evaluate("image => image.clientWidth / image.naturalWidth") >= 0.5
    assert visitor.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    event.fill("<b>meteors")
    event.press("Enter")
    expect(visitor.page.locator("#graph")).to_contain_text("no event '<b>meteors'")


def test_an_open_page_outlasts_restarts_and_needs_no_user_name(trained, visit):
    with served(trained) as url:
        visitor = visit(url)
        expect(visitor.image).to_be_visible()
        visitor.ask("2020-08-10", "southbay")
        visitor.sees_card("Southbay")
    banner, port = visitor.page.locator("#session"), urlsplit(url).port
    expect(banner).to_contain_text("The server does not answer")
    with served(trained, port=port):
        expect(banner).to_have_count(0)
        visitor.sees_card("Southbay.*2020-08-10")
        visitor.press("Day ▶")
        visitor.sees_card("Southbay.*2020-08-11")
    with served(trained, port=port, password="sésame"):
        visitor.press("Sign in again")
        for password in "", "sésame":
            visitor.page.get_by_label("password").fill(password)
            visitor.press("Login")
            expect(visitor.page.get_by_text("Incorrect Credentials")).to_have_count(0 if password else 1)
        visitor.sees_card("Southbay.*2020-08-11")


@pytest.fixture
def model_around(simulated, tiny, tmp_path):
    """Trains a few steps on the simulated region, shrunk to so many degrees a side and moved to a point."""

    def model_around(lat, lon, side, recipe="small", **overrides):
        def moved(y, x):
            return {"lat": lat + (y - 36) * side / 16, "lon": lon + (x + 152) * side / 16}

        events, weather = simulated
        weather = weather.sel(time=slice(None, "2018-07-31"))
        axes = moved(weather.latitude.to_numpy(), weather.longitude.to_numpy())
        weather.assign_coords(latitude=axes["lat"], longitude=axes["lon"]).to_netcdf(tmp_path / "weather.nc")
        events = (event.model_copy(moved(*event.point)) for event in events if event.date < date(2018, 8, 1))
        (tmp_path / "events.jsonl").write_text(event_lines(events))
        short = {"split.test_from": "2018-07-01", "stage1.epochs": 0, "stage2.max_steps": 1, "encoder.max_steps": 2}
        inputs = {"events": tmp_path / "events.jsonl", "weather": tmp_path / "weather.nc"}
        return cllmate.train(recipe, out=tmp_path / "run", **inputs, overrides=tiny | short | overrides)

    return model_around


def test_real_era5_in_two_monthly_files_is_forecast_by_the_papers_recipe(real_data, model_around, backbones, visit):
    london = json.loads((real_data / "era5" / "expected.json").read_text())[0]
    paper = {"model.tower": str(backbones / "clip"), "region": None, "encoder.networks": 0, "stage2.batch": 8}
    with served(model_around(51.5, -0.125, 0.75, "paper", **paper).folder) as url:
        visitor = visit(url)
        expect(visitor.heading).to_contain_text("Rain on")
        visitor.sees_card("the whole region.*2018-07")
        expect(visitor.place).to_have_count(0)
        visitor.date.fill(london["day"])
        visitor.upload(*(real_data / "era5" / name for name in london["files"]))
        visitor.sees_card(london["day"])
        means = [float(mean) for mean in re.findall(r"mean ([\d.]+)\.", visitor.reading().inner_text())]
    kelvin, wind, rain = (london["max_min_mean"][name][2] for name in ("t2m", "wind", "tp"))
    assert means == pytest.approx([kelvin - 273.15, wind, rain], abs=0.15)


def test_real_grib_and_the_cds_pair_give_the_same_forecast_at_each_lead(real_data, model_around, visit, tmp_path):
    pair = [real_data / "era5" / f"newcds_singapore_2019_{kind}.nc" for kind in ("instant", "accum")]
    grid = xr.load_dataset(pair[0])[["latitude", "longitude"]].reset_coords(drop=True)
    days = {"time": xr.date_range("2019-12-12", "2019-12-20")}  # these downloads have no wind
    wind = xr.DataArray(3.0, days | dict(grid.coords), ("time", "latitude", "longitude"), attrs={"units": "m/s"})
    xr.Dataset({"u10": wind, "v10": wind}).to_netcdf(tmp_path / "wind.nc")
    year = (real_data / "era5" / "grib1_singapore_2019_t2m_tp.grib").read_bytes()  # which takes 10 seconds to read
    (tmp_path / "december.grib").write_bytes(year[year.index(b"GRIB", len(year) * 11 // 12) :])
    model = model_around(1.5, 104, 4, **{"examples": {"leads": 2, "window": 2, "lattice": 0.5}})
    cllmate.ingest([*pair, tmp_path / "wind.nc"], out=tmp_path / "pair.zarr", start="2019-12-01")
    forecasts = cllmate.forecast(model, tmp_path / "pair.zarr", "2019-12-14", "1.5,104").forecasts

    with served(model.folder) as url:
        visitor = visit(f"{url}?place=1.5,104&map=any")
        visitor.sees_card("2018-07")
        visitor.date.fill("2019-12-14")
        visitor.upload(tmp_path / "december.grib", tmp_path / "wind.nc")
        visitor.sees_card("2019-12-14")
        expect(visitor.answer).to_contain_text(f"{percent(forecasts[0].chance)} (usually")
        expect(visitor.reading()).to_contain_text(re.compile(r"December . . (warm|hot) fresh (pouring|drenched)"))
        visitor.choose("Days ahead", "1")
        expect(visitor.heading).to_have_text("Chance of any report on Sun 2019-12-15, 1 day ahead")
        visitor.sees_card("2019-12-15")
        expect(visitor.answer).to_contain_text(f"{percent(forecasts[1].chance)} (usually")


def test_a_model_with_no_encoder_has_a_weather_map_to_click_on(model_around, visit):
    with served(model_around(36, -152, 16, **{"encoder.networks": 0}).folder) as url:
        visitor = visit(url)
        visitor.choose("Map", "weather: temperature")
        expect(visitor.heading).to_contain_text("Temperature on")
        visitor.image.click()
        visitor.sees_card(r"3[45]\.\d\dN 15[12]\.\d\dW")
        expect(visitor.answer.locator(".cl-verdict")).to_be_visible()
