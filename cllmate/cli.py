"""The command line, which parses, calls and prints."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import cllmate

Command = Callable[..., None]
FORMATS = {"table": "table", "json": "to_json", "csv": "to_csv", "geojson": "to_geojson"}


class Commands(click.Group):
    def invoke(self, context: click.Context) -> None:
        """Show a user's mistake, or a disk's refusal, as a message with no traceback."""
        try:
            super().invoke(context)
        except BrokenPipeError:
            raise
        except (cllmate.InputError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="cllmate")
def main() -> None:
    """Forecast weather events in words from weather rasters."""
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


def recipe_and_data(command: Command) -> Command:
    """The arguments of every command that builds examples."""
    arguments = [
        click.argument("recipe", default="small"),
        click.option("--events", metavar="PATH", help="Event lines, or the authors' event JSON."),
        click.option("--weather", metavar="PATH", help="A store, a daily NetCDF file or a folder of them."),
        click.option("--sample", is_flag=True, help="Use the built-in simulated region instead."),
        set_option,
    ]
    for argument in reversed(arguments):
        command = argument(command)
    return command


@main.command()
@recipe_and_data
@click.option("--out", metavar="DIR", required=True, help="Where the model and the report go.")
def run(out: str, **arguments: Any) -> None:
    """Train a model and score it on the test period.

    RECIPE is small (the default), large, paper or a TOML file. Run again, it resumes and redoes only what changed.
    """
    click.echo(cllmate.run(out=out, **arguments).table())
    click.echo(f"\nModel:  {Path(out, 'model')}\nReport: {Path(out, 'report.html')}")


@main.command()
@click.argument("model")
@click.option("--weather", metavar="PATH", required=True, help="A store, a daily NetCDF file or a folder of them.")
@click.option("--date", metavar="DAY", help="The day whose weather is read, as YYYY-MM-DD. By default, the last.")
@click.option("--place", metavar="NAME|LAT,LON", help="By default, the five places most reported in training.")
@click.option("--format", "form", type=click.Choice(list(FORMATS), case_sensitive=False), default="table")
def forecast(form: str, **arguments: Any) -> None:
    """Forecast a day's events with the model folder MODEL."""
    click.echo(getattr(cllmate.forecast(**arguments), FORMATS[form])())


@main.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--out", metavar="STORE.zarr", required=True, help="A new store, or one to add to.")
@click.option("--region", metavar="S,W,N,E", help="Keep only this box.")
def ingest(**arguments: Any) -> None:
    """Put daily CF NetCDF files into a zarr store."""
    click.echo(f"Store: {cllmate.ingest(**arguments)}")


@main.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@click.option("--out", metavar="EVENTS.jsonl", required=True)
def events(files: tuple[str, ...], out: str) -> None:
    """Turn event files into event lines."""
    click.echo(f"{len(cllmate.convert_events(files, out))} events: {out}")


@main.command()
@recipe_and_data
def graph(**arguments: Any) -> None:
    """Print the causal graph of the training days in words."""
    click.echo(cllmate.build_graph(**arguments).text(), nl=False)


@main.command()
@recipe_and_data
@click.option("--out", metavar="DIR", required=True)
def dataset(out: str, **arguments: Any) -> None:
    """Write the examples as LLaVA conversations and pictures."""
    examples = cllmate.write_dataset(out=out, **arguments).examples
    click.echo(f"{sum(map(len, examples.values()))} examples: {out}")


@main.command()
@recipe_and_data
@click.option("--out", metavar="DIR", required=True, help="Where the model goes.")
def train(out: str, **arguments: Any) -> None:
    """Train a model without scoring the test period."""
    for name, f1 in cllmate.train(out=out, **arguments).manifest.validation_f1.items():
        click.echo(f"Validation F1 of {name}: {f1:.1f}")
    click.echo(f"Model: {Path(out, 'model')}")


@main.command()
@click.argument("model", required=False)
@click.option("--events", metavar="PATH", required=True, help="Events of the training and the test period.")
@click.option("--weather", metavar="PATH", required=True, help="Weather of the same days.")
@click.option("--out", metavar="DIR", required=True, help="Where the report goes.")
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
@click.option("--out", metavar="DIR", required=True, help="Where the five runs and the tables go.")
def tables(out: str, **arguments: Any) -> None:
    """Make both of the paper's tables: its baselines and its ablations.

    It trains five models. Run again, it resumes.
    """
    click.echo(cllmate.make_tables(out=out, **arguments))
    click.echo(f"Report: {Path(out, 'report.html')}")
