"""The command line, which parses, calls and prints."""

import gc
import logging
import os
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import Any

import click

import cllmate

Command = Callable[..., None]
WEATHER = "A store, or a file, folder or glob that `cllmate ingest` reads."
FORMATS = ("table", "json", "csv", "geojson", "png", "html", "nc")


class Commands(click.Group):
    def invoke(self, context: click.Context) -> None:
        """Show a user's mistake, or a disk's refusal, as a message with no traceback."""
        try:
            with cllmate.cluster() as leader:
                if leader:
                    super().invoke(context)
        except BrokenPipeError:
            raise
        except (cllmate.InputError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cllmate")
def main() -> None:
    """Forecast weather events in words from weather rasters."""
    gc.set_threshold(100_000)  # or Python keeps searching the libraries' objects for garbage as they load
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    for package in "cllmate", "llava_raster":
        logging.getLogger(package).handlers = [logging.StreamHandler()]
        logging.getLogger(package).setLevel(logging.INFO)


def _overrides(context: click.Context, option: click.Option, texts: tuple[str, ...]) -> dict[str, Any]:
    from cllmate.recipes import parse_override

    return dict(map(parse_override, texts))


set_option = click.option(
    "--set", "overrides", metavar="KEY=VALUE", multiple=True, callback=_overrides, help="Change a key of the recipe."
)


def _columns(context: click.Context, option: click.Option, texts: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise click.BadParameter("write it as OURS=THEIRS, for example date=Reported.")
    pairs = (text.split("=", 1) for text in texts)
    return {ours.strip().lower().replace(" ", "_"): theirs for ours, theirs in pairs}


def together(*arguments: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: reduce(lambda decorated, argument: argument(decorated), reversed(arguments), command)


data_options = together(
    click.option("--events", metavar="PATH", help="Event lines, an event table, or the authors' event JSON."),
    click.option("--weather", metavar="PATH", help=WEATHER),
    click.option("--sample", is_flag=True, help="Use the built-in storm reports of the US southern Plains instead."),
    set_option,
)
recipe_and_data = together(click.argument("recipe", default="small"), data_options)
run_inputs = together(
    click.argument("recipe", required=False),
    data_options,
    click.option("--init", metavar="MODEL", help="Start from this run, export or Hub id, by default with its recipe."),
)
table_options = together(
    click.option("--column", "columns", metavar="OURS=THEIRS", multiple=True, callback=_columns, help="Name a column."),
    click.option(
        "--dates", metavar="dmy|mdy|ymd", help="The order of a date in digits, if the table does not show it."
    ),
    click.option("--encoding", metavar="NAME", help="Of text that is not Unicode, such as cp1252 or gb18030."),
    click.option("--geocoder", default="offline", show_default=True, help="Or a geopy service, such as nominatim."),
)
news_option = click.option("--news", metavar="PATH", help="Articles to extract events from, with the recipe's LLM.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Only check, and say what training would take.")
merge_option = click.option("--merge", metavar="TABLE.csv", help="Merge names as this table says.")


@main.command()
@run_inputs
@news_option
@click.option("--out", metavar="DIR", required=True, help="Where the model and the report go.")
@dry_run_option
def run(out: str, dry_run: bool, **arguments: Any) -> None:
    """Train a model and score it on the test period.

    RECIPE is small (the default), quick, large, paper or a TOML file. Run again, it resumes and redoes only what
    changed.
    """
    if dry_run:
        _dry_run(**arguments)
        return
    click.echo(cllmate.run(out=out, **arguments).table())
    click.echo(f"\nModel:  {Path(out, 'model')}\nReport: {Path(out, 'report.html')}")


@main.command()
@click.argument("model")
@click.option("--weather", metavar="PATH", required=True, help=WEATHER)
@click.option("--date", metavar="DAY", help="By default, every day of the newest forecast run, or else the last day.")
@click.option(
    "--from", "start", metavar="DAY", help="The first day of a hindcast. With only --to, the weather's first."
)
@click.option("--to", "end", metavar="DAY", help="Its last day. With only --from, the weather's last.")
@click.option("--place", metavar="NAME|LAT,LON", multiple=True, help="Repeat it for several. By default, everywhere.")
@click.option("--places", type=click.Path(exists=True, dir_okay=False), help="A table, or a place on each line.")
@click.option("--format", "form", type=click.Choice(FORMATS, case_sensitive=False), help="By default, a table.")
@click.option("--out", metavar="FILE", help="Write to this file, in the format of its suffix. NetCDF is .nc.")
def forecast(form: str | None, out: str | None, place: tuple[str, ...], places: str | None, **arguments: Any) -> None:
    """Forecast events with MODEL, a folder or a Hub id, or hindcast a period."""
    from cllmate.forecasting.place_lists import read_places
    from cllmate.io.outputs import OutputFiles

    suffix = Path(out or "").suffix.lower().lstrip(".")
    if not form and suffix not in (*FORMATS, "txt", ""):
        raise click.UsageError(f"--out {out}: end it in .txt, .{', .'.join(FORMATS[1:])}, or give --format.")
    if (form := form or (suffix if suffix in FORMATS else "table")) in ("png", "nc") and not out:
        raise click.UsageError(f"--format {form} needs --out FILE.")
    if form == "nc" and out:
        if place or places:
            raise click.UsageError("NetCDF holds the whole map. Leave out the places, or choose another format.")
        click.echo(f"Outlook: {cllmate.write_hindcast(out=out, **arguments)}")
        return
    output = OutputFiles("a bulletin")
    if out:
        output.check(Path(out), inputs=[places])
    bulletin = cllmate.forecast(place=[*place, *(read_places(Path(places)) if places else [])], **arguments)
    printed = bulletin.table() if form == "table" else getattr(bulletin, f"to_{form}")()
    if not out:
        click.echo(printed)
        return
    output.write({Path(out): printed if isinstance(printed, bytes) else f"{printed}\n"})
    click.echo(f"{bulletin.weather}\nBulletin: {out}")


@main.command()
@click.argument("model", required=False, envvar="CLLMATE_MODEL")
@click.option("--weather", metavar="PATH", envvar="CLLMATE_WEATHER", help="By default, that of the model's run.")
@click.option("--events", metavar="PATH", help="What was really reported. By default, the run's events.")
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other than loopback needs a password.")
@click.option("--port", type=click.IntRange(1, 65535), help="By default, the first free one from 7860.")
@click.option("--password", envvar="CLLMATE_PASSWORD", show_envvar=True, help="What visitors have to enter.")
def demo(**arguments: Any) -> None:
    """Show MODEL on a web page. By default it is the newest model in runs/."""
    cllmate.serve(**arguments)


@main.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--out", metavar="STORE.zarr", required=True, help="A new store, or one to add to.")
@click.option("--region", metavar="S,W,N,E", help="Keep only this box.")
@click.option("--from", "start", metavar="DAY", help="The first day to keep.")
@click.option("--to", "end", metavar="DAY", help="The last day to keep.")
@click.option("--extra", metavar="NAME", multiple=True, help="Keep this variable too.")
@click.option("--rain", metavar="KIND", help="What rain is, when asked: total, hourly-mean, sampled-3h or -6h.")
@click.option("--stamps", metavar="start|middle|end", help="Where in its period a value is stamped, when asked.")
@click.option("--replace", is_flag=True, help="Prefer these files to what the store has for the same days.")
def ingest(**arguments: Any) -> None:
    """Add the days of weather files to a zarr store.

    A FILE is NetCDF, GRIB, zarr (local or a URL), or a zip, folder or glob of them: hourly or daily, analysed or
    forecast.
    """
    click.echo(f"Store: {cllmate.ingest(**arguments)}")


@main.group()
def download() -> None:
    """Fetch the authors' events, ERA5 or the latest IFS forecast. Run again, it resumes."""


@download.command("events")
@click.option("--out", metavar="FILE", default="dataset_cllmate.json", show_default=True)
def download_events(out: str) -> None:
    """Fetch the event file that the paper's authors released."""
    click.echo(f"Events: {cllmate.download_events(out)}")


@download.command("era5")
@click.option("--out", metavar="STORE.zarr", required=True, help="A new store, or one to add to.")
@click.option("--region", metavar="S,W,N,E", required=True)
@click.option("--from", "start", metavar="DAY", required=True)
@click.option("--to", "end", metavar="DAY", help="By default, a week ago.")
def download_era5(**arguments: Any) -> None:
    """Fetch daily ERA5 from the Climate Data Store, with your token in ~/.cdsapirc."""
    click.echo(f"Store: {cllmate.download_era5(**arguments)}")


@download.command("ifs")
@click.option("--out", metavar="STORE.zarr", required=True, help="A new store, or one to add to.")
@click.option("--model", metavar="MODEL", help="Take the region and the days of history from this model.")
@click.option("--region", metavar="S,W,N,E", help="By default, the model's or the store's.")
@click.option("--days", type=int, default=10, show_default=True, help="Days of forecast.")
@click.option("--history", type=int, help="Days of weather that a forecast reads. By default, the model's or 2.")
@click.option("--source", default="ecmwf", show_default=True, help="Or aws, azure, google or a mirror's URL.")
def download_ifs(**arguments: Any) -> None:
    """Fetch the latest 00Z run of ECMWF's open IFS forecast."""
    click.echo(f"Store: {cllmate.download_ifs(**arguments)}")


@main.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--out", metavar="EVENTS.jsonl", required=True)
@click.option("--event", metavar="NAME", help="What all rows are, whatever their columns say.")
@click.option("--region", metavar="S,W,N,E", help="Look for places in this box, and keep only events within it.")
@click.option(
    "--consequences/--no-consequences", default=True, help="Make events of the deaths, injuries and damage in a table."
)
@merge_option
@table_options
def events(out: str, **arguments: Any) -> None:
    """Turn event tables (CSV, Excel, Parquet, JSON) and event files into event lines."""
    click.echo(f"{len(cllmate.convert_events(out=out, **arguments))} events: {out}")


@main.command()
@click.argument("news")
@click.option("--llm", metavar="MODEL", required=True, help="A transformers model, or its name at the endpoint.")
@click.option("--endpoint", metavar="URL", help="An OpenAI-compatible server. Its key goes in OPENAI_API_KEY.")
@click.option("--out", metavar="EVENTS.jsonl", required=True)
@click.option("--region", metavar="S,W,N,E", help="Look for places here first, and keep only events within it.")
@click.option("--examples", metavar="FILE", help="Your own examples for the prompt.")
@click.option("--concurrency", type=int, help="Articles under way at once: 32 with a server, or else 12.")
@table_options
def extract(out: str, **arguments: Any) -> None:
    """Have an LLM find events and their causes in NEWS: a table of articles, or a folder of them.

    Run again, it resumes, and asks only about articles that are new or that failed.
    """
    funnel = cllmate.extract(out=out, **arguments)
    click.echo(f"{funnel.table()}\nEvents: {out}")
    if funnel.failed:
        raise click.ClickException(f"{funnel.failed} articles got no answer. The same command tries them again.")


@main.command()
@recipe_and_data
@click.option("--event", metavar="NAME", help="Show the causes and consequences of this event.")
@click.option("--text", is_flag=True, help="Print the whole graph in words.")
@click.option("--training", is_flag=True, help="Only what stage 1 learns, as with --weather.")
@click.option("--out", metavar="DIR", help="Write GraphML, a picture, and a table of names that could be merged.")
@merge_option
def graph(text: bool, **arguments: Any) -> None:
    """Describe the causal graph of some events."""
    from cllmate.events.graph_views import links_of, statistics

    built, event = cllmate.build_graph(**arguments), arguments["event"]
    click.echo(built.text().rstrip() if text else links_of(built, event) if event else statistics(built))


@main.command()
@recipe_and_data
@click.option("--out", metavar="DIR", required=True)
def dataset(out: str, **arguments: Any) -> None:
    """Write the examples as LLaVA conversations and pictures."""
    examples = cllmate.write_dataset(out=out, **arguments).examples
    click.echo(f"{sum(map(len, examples.values()))} examples: {out}")


@main.command()
@run_inputs
@news_option
@click.option("--out", metavar="DIR", required=True, help="Where the model goes.")
@click.option("--stage", type=click.IntRange(1, 2), default=2, help="Stop after this stage.")
@dry_run_option
def train(out: str, stage: int, dry_run: bool, **arguments: Any) -> None:
    """Train a model without scoring the test period."""
    if dry_run:
        _dry_run(**arguments)
    elif trained := cllmate.train(out=out, stage=stage, **arguments):
        for name, f1 in trained.manifest.validation_f1.items():
            click.echo(f"Validation F1 of {name}: {f1:.1f}")
        click.echo(f"Model: {Path(out, 'model')}")
    else:
        click.echo(f"Stage 1 is done. Stage 2 goes on from {out}.")


def _dry_run(news: str | None, **arguments: Any) -> None:
    if news:
        raise click.UsageError("A dry run counts events. Run `cllmate extract` first, and give --events.")
    click.echo(cllmate.dry_run(**arguments))


@main.command()
@click.argument("model")
@click.option("--out", metavar="DIR", required=True)
@click.option("--push", metavar="REPO", help="Also upload it to this repository on the Hugging Face Hub.")
@click.option("--public", is_flag=True, help="Let everyone see that repository.")
def export(**arguments: Any) -> None:
    """Write MODEL as a stock llava checkpoint with a model card."""
    click.echo(f"Checkpoint: {cllmate.export(**arguments)}")


@main.command()
@click.argument("model", required=False)
@click.option("--events", metavar="PATH", required=True, help="Those to score, and for baselines those of training.")
@click.option("--weather", metavar="PATH", required=True, help="Weather of the same days.")
@click.option("--out", metavar="DIR", required=True, help="Where the report goes.")
@click.option("--from", "start", metavar="DAY", help="The first day to score, if later than the model's own test.")
@click.option("--to", "end", metavar="DAY", help="The last day to score.")
@click.option("--predictions", metavar="PATH", multiple=True, help="Another system's predictions, or a run's folder.")
@click.option("--vlm", metavar="NAME", help="Also ask this vision-language model, untuned.")
@click.option("--period", type=click.Choice(["test", "validation"]), default="test", help="Tune on validation.")
@click.option("--recipe", metavar="RECIPE", help="What makes the examples if there is no MODEL or run folder.")
@set_option
def evaluate(out: str, **arguments: Any) -> None:
    """Score the model folder MODEL, or predictions, beside the baselines."""
    click.echo(cllmate.evaluate(out=out, **arguments).table())
    click.echo(f"\nReport: {Path(out, 'report.html')}")


@main.command()
@recipe_and_data
@news_option
@click.option("--out", metavar="DIR", required=True, help="Where the five runs and the tables go.")
@click.option("--extract-only", is_flag=True, help="Stop once the events are extracted from --news.")
def tables(out: str, **arguments: Any) -> None:
    """Make both of the paper's tables: its baselines and its ablations.

    It trains five models. Run again, it resumes.
    """
    if text := cllmate.make_tables(out=out, **arguments):
        click.echo(f"{text}\nReport: {Path(out, 'report.html')}")
