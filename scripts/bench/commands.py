"""Every command and its Python function, on the data and on ten times as much.

    python scripts/bench/commands.py [--only ROW ...] [--sizes 1 10] [--everything]

The larger data is the same years ten times over, end to end. A command is a fresh process. A function is called in this
one, with the libraries already imported. Extraction asks a mock server, and `download` is left out, as it waits for
the network. Training at ten times and through the function, and `tables`, take hours and need --everything.
The ratios are a target's seconds over those measured.
"""

import json
import pkgutil
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from datetime import date, timedelta
from importlib import import_module
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import netCDF4
import numpy as np
from rig.data import data_of, parser_with_data
from rig.processes import CLLMATE, measure, mock_llm

import cllmate
from cllmate.data.examples import Example, Spot
from cllmate.events.readers import read_events
from cllmate.events.record import event_lines
from cllmate.geo.geometry import Point
from cllmate.models.archive import Archive
from cllmate.weather.daily import open_weather
from cllmate.weather.windows import Window

PAPER_GRID = (157, 287)
ARTICLES = 400
UNITS = {"command": "s", "function": "s", "peak": "GB"}
LIMITS = {
    "help_headroom": ("--help", 0.3),
    "unchanged_run_headroom": ("run, unchanged", 5),
    "analogs_headroom": ("analogs", 10),
    "run_headroom": ("run", 20 * 60),
}


class Job(NamedTuple):
    command: list[object]
    function: Callable[[], object] | None


def repeated(events: Path, weather: Path, times: int, folder: Path) -> tuple[Path, Path]:
    """Copies of the events and of the weather's NetCDF files, moved by whole years: one later, the rest earlier."""
    with open_weather(weather) as daily:
        period = timedelta(round(365.25 * (daily.days[-1].year - daily.days[0].year + 1)))
    (folder / "weather").mkdir()
    copies, originals = [], read_events(events)
    for i in range(-1, times - 1):
        for file in sorted(weather.glob("*.nc")) if weather.is_dir() else [weather]:
            with netCDF4.Dataset(shutil.copyfile(file, folder / "weather" / f"{i + 1}_{file.name}"), "a") as copy:
                stamps = netCDF4.num2date(copy["time"][:], copy["time"].units)
                copy["time"][:] = netCDF4.date2num(stamps - i * period, copy["time"].units)
        for event in originals:
            days = {key: day - i * period for key in ("date", "end_date") if (day := getattr(event, key))}
            ids = {"id": f"{i}:{event.id}", "effects": tuple(f"{i}:{effect}" for effect in event.effects)}
            copies.append(event.model_copy(update=days | ids))
    (folder / "events.jsonl").write_text(event_lines(copies), encoding="utf-8")
    return folder / "events.jsonl", folder / "weather"


def jobs(
    events: Path, weather: Path, overrides: dict[str, Any], size: int, run: Path, out: Path, url: str
) -> dict[str, Job]:
    """They write to `out`, but for `run` at the first size, whose model the later ones read."""
    data: dict[str, Any] = {"events": events, "weather": weather}
    recipe: dict[str, Any] = data | {"overrides": overrides}
    inputs = ["--events", events, "--weather", weather]
    options = [*inputs, *(f"--set={key}={value}" for key, value in overrides.items())]
    own, model, news = run if size == 1 else out.parents[1] / "run", run / "model", out.parents[1] / "news.jsonl"
    story = "Heavy rain caused flooding in Hanoi today. " * 30
    lines = ({"title": f"Report {i}", "content": f"{story} {i}", "date": "2021-07-20"} for i in range(ARTICLES * size))
    news.write_text("".join(f"{json.dumps(line)}\n" for line in lines))

    with open_weather(weather) as daily:
        covered = np.argwhere(np.isfinite(next(daily.fields(daily.days[-1:]))[0]))
    cells = covered[np.linspace(0, len(covered), size + 2, dtype=int)[1:-1]]
    places = [f"{daily.grid.latitude[row]},{daily.grid.longitude[column]}" for row, column in cells]
    forecast = ["forecast", model, "--weather", weather]

    return {
        "--help": Job(["--help"], None),
        "events": Job(["events", events, "--out", out], lambda: cllmate.convert_events(events, out)),
        "graph": Job(["graph", "--events", events, "--out", out], lambda: cllmate.build_graph(events=events, out=out)),
        "ingest": Job(["ingest", weather, "--out", out], lambda: cllmate.ingest([weather], out)),
        "extract": Job(
            ["extract", news, "--llm", "mock", "--endpoint", url, "--out", out / "events.jsonl"],
            lambda: cllmate.extract(news, out / "events.jsonl", "mock", url),
        ),
        "dataset": Job(["dataset", *options, "--out", out], lambda: cllmate.write_dataset(out=out, **recipe)),
        "run --dry-run": Job(["run", *options, "--out", out, "--dry-run"], lambda: cllmate.dry_run(**recipe)),
        "train --stage 1": Job(
            ["train", *options, "--out", out, "--stage", 1, "--set=stage1.epochs=1"],
            lambda: cllmate.train(
                out=out, stage=1, **recipe | {"overrides": recipe["overrides"] | {"stage1.epochs": 1}}
            ),
        ),
        "run": Job(["run", *options, "--out", own], lambda: cllmate.run(out=out, **recipe)),
        "run, unchanged": Job(["run", *options, "--out", own], lambda: cllmate.run(out=own, **recipe)),
        "tables": Job(["tables", *options, "--out", out], lambda: cllmate.make_tables(out=out, **recipe)),
        "evaluate": Job(["evaluate", model, *inputs, "--out", out], lambda: cllmate.evaluate(model, **data, out=out)),
        "evaluate --predictions": Job(
            ["evaluate", "--predictions", run, *inputs, "--out", out],
            lambda: cllmate.evaluate(predictions=run, **data, out=out),
        ),
        "forecast --place": Job(
            [*forecast, *(f"--place={place}" for place in places)],
            lambda: cllmate.forecast(model, weather, None, places),
        ),
        "forecast": Job(forecast, lambda: cllmate.forecast(model, weather)),
        "export": Job(["export", model, "--out", out], lambda: cllmate.export(model, out)),
        "demo": Job(["demo", model, *inputs], lambda: cllmate.serve(model, weather, events, block=False).close()),
    }


def timed(function: Callable[[], object]) -> dict[str, float]:
    start = time.perf_counter()
    function()
    return {"function": time.perf_counter() - start}


def analogs() -> dict[str, float]:
    """A year of top-1 analogs against seven years, on random fields of the paper's grid."""
    random = np.random.default_rng(0)
    spots = (Spot(date(2015, 1, 1) + timedelta(i), Point(36, 101)) for i in range(8 * 365))
    days = [Example(spot, Window.holding(random.random((1, 4, *PAPER_GRID), np.float32), spot.day)) for spot in spots]
    return timed(lambda: Archive.of(days[:-365]).nearest(days[-365:]))


def measure_all(arguments: Any, scratch: Path, url: str) -> Iterator[tuple[str, int, dict[str, float]]]:
    def wanted(name: str) -> bool:
        return not arguments.only or name in arguments.only

    events, weather, overrides = data_of(arguments, scratch)
    run = arguments.run or scratch / "run"
    for size in arguments.sizes:
        (folder := scratch / str(size)).mkdir()
        data = repeated(events, weather, size, folder) if size > 1 else (events, weather)
        for name, job in jobs(*data, overrides, size, run, out := folder / "written" / "out", url).items():
            trains = name.startswith("run") and "--dry-run" not in name
            if not wanted(name) or (not arguments.everything and (name == "tables" or (trains and size > 1))):
                continue
            figures = dict(zip(("command", "peak"), measure([*CLLMATE, *job.command]), strict=True))
            if job.function and (arguments.everything or name != "run"):
                shutil.rmtree(out.parent, ignore_errors=True)
                figures |= timed(job.function)
            shutil.rmtree(out.parent, ignore_errors=True)
            yield name, size, figures
    if wanted("analogs"):
        yield "analogs", 1, analogs()


def main() -> None:
    parser = parser_with_data(__doc__)
    parser.add_argument("--only", nargs="+", metavar="ROW")
    parser.add_argument("--sizes", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--run", type=Path, help="keep the run here, for a later call with --only")
    parser.add_argument("--everything", action="store_true")
    arguments = parser.parse_args()
    if not shutil.which("/usr/bin/time"):
        sys.exit("This needs GNU time: apt install time")
    for module in pkgutil.walk_packages(cllmate.__path__, "cllmate."):
        if not module.name.endswith(("__main__", "metric")):  # the latter needs an extra
            import_module(module.name)

    table: dict[str, dict[int, dict[str, float]]] = {}
    with TemporaryDirectory() as scratch, mock_llm() as url:
        for name, size, figures in measure_all(arguments, Path(scratch), url):
            table.setdefault(name, {})[size] = figures
            print(f"{name}, {size} times:", *(f"{key} {value:.3g}" for key, value in figures.items()), flush=True)
    columns = list(product(arguments.sizes, UNITS))
    print("\n| |", *(f"{size}x {key} ({UNITS[key]}) |" for size, key in columns), f"\n|{'---|' * (len(columns) + 1)}")
    for name, sizes in table.items():
        cells = (sizes.get(size, {}).get(key) for size, key in columns)
        print(f"| {name} |", *(f"{cell:.{0 if cell >= 10 else 1}f} |" if cell else "- |" for cell in cells))
    seconds = {name: own[1].get("command") or own[1]["function"] for name, own in table.items() if 1 in own}
    print(
        json.dumps({key: round(limit / seconds[name], 2) for key, (name, limit) in LIMITS.items() if name in seconds})
    )


if __name__ == "__main__":
    main()
