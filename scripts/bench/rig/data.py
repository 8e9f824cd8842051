"""The events and the weather that a benchmark runs on."""

import argparse
import os
from pathlib import Path

from cllmate.data.sample import TEST_FROM, write_sample

REAL = Path(os.environ.get("CLLMATE_TEST_DATA", Path(__file__).resolve().parents[4] / "shared" / "data"))
REAL_TEST_FROM = "2022-07-01"


def parser_with_data(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--events", type=Path, help="by default those in CLLMATE_TEST_DATA, or else the sample's")
    parser.add_argument("--weather", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a key of the recipes")
    return parser


def data_of(arguments: argparse.Namespace, scratch: Path) -> tuple[Path, Path, dict[str, object]]:
    """The events, the weather, and the changes to the recipe."""
    from cllmate.recipes import parse_override

    overrides = dict(map(parse_override, arguments.set))
    if arguments.events and arguments.weather:
        return arguments.events, arguments.weather, overrides
    if arguments.events or arguments.weather:
        raise SystemExit("Give both --events and --weather, or neither.")
    if REAL.is_dir():
        return REAL / "events/dataset_cllmate.json", REAL / "weather", {"split.test_from": REAL_TEST_FROM} | overrides
    print("No other data was given or found, so this runs on the sample.")
    return *write_sample(scratch / "sample"), {"split.test_from": str(TEST_FROM)} | overrides
