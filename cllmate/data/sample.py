"""The sample that ships in the package: real storm reports and station weather of the US southern Plains."""

import lzma
from datetime import date
from pathlib import Path

from cllmate.errors import InputError
from cllmate.recipes.schema import Recipe
from llava_raster.atomic import replacing_file

PACKAGED = Path(__file__).parent / "southern_plains"
EVENTS, WEATHER, CREDITS = "events.csv", "weather.nc", "CREDITS.md"
PACKED_EVENTS = PACKAGED / f"{EVENTS}.xz"
TEST_FROM = date(2010, 1, 1)


def write_sample(folder: Path) -> tuple[Path, Path]:
    """The sample's event table and weather file, which are put into `folder` with their credits. None is replaced."""
    contents = {folder / name: (PACKAGED / name).read_bytes() for name in (WEATHER, CREDITS)}
    contents[folder / EVENTS] = lzma.decompress(PACKED_EVENTS.read_bytes())
    missing = [file for file in contents if not file.exists()]
    for file, content in contents.items():
        if file not in missing and file.read_bytes() != content:
            raise InputError(
                f"{file} is not this version's sample: it was changed, or comes from another version. Move or delete "
                f"{folder}, or choose another --out. To train on it as it is, give --events and --weather."
            )
    for file in missing:
        with replacing_file(file) as draft:
            draft.write_bytes(contents[file])
    return folder / EVENTS, folder / WEATHER


def with_test_period(recipe: Recipe) -> Recipe:
    """The last year, unless the recipe has a test period of its own, or its split leaves no room for that one."""
    split = recipe.split
    fits = (split.train_from or date.min) < TEST_FROM <= (split.test_to or date.max)
    return recipe.updated({"split.test_from": TEST_FROM}) if fits and not split.test_from else recipe
