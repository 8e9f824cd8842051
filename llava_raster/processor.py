"""Temperature, wind speed and precipitation as the red, green and blue of a picture (paper, section 3.2.1)."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from llava_raster.settings import Settings

# (4, rows, columns), north up: temperature (K), eastward and northward wind (m/s), precipitation (mm/day).
# NaN marks a missing cell.
Fields = NDArray[np.float32]
# (3, size, size): red, green and blue in [0, 1].
Raster = NDArray[np.float32]
PerChannel = tuple[float, float, float]


def channels(fields: Fields) -> NDArray[np.float32]:
    """Temperature, wind speed and precipitation, as (3, rows, columns) in the units of `fields`."""
    temperature, eastward, northward, rain = fields
    return np.stack([temperature, np.hypot(eastward, northward), rain])


class RasterStyle(Settings):
    """How fields are drawn."""

    size: int = Field(ge=1, le=1024)  # pixels a side
    rain: Literal["linear", "log"]

    def levels(self, fields: Fields) -> NDArray[np.float32]:
        """The three channels on the scale in which they are drawn."""
        levels = channels(fields)
        if self.rain == "log":
            levels[2] = np.log1p(levels[2])
        return levels


class RasterProcessor(Settings):
    """Draws fields on the scale of the training weather, so that a colour means the same on every day."""

    style: RasterStyle
    low: PerChannel
    high: PerChannel
    neutral: PerChannel  # the training mean, which fills missing cells and padding

    @classmethod
    def fit(cls, style: RasterStyle, training: Sequence[Fields]) -> Self:
        """Take each channel's range and mean from the valid cells of `training`."""
        cells = (style.levels(fields).reshape(3, -1) for fields in training)
        low, high, mean = np.stack([[np.nanmin(c, 1), np.nanmax(c, 1), np.nanmean(c, 1)] for c in cells], axis=1)
        return cls(style=style, low=low.min(0).tolist(), high=high.max(0).tolist(), neutral=mean.mean(0).tolist())

    def __call__(self, fields: Fields) -> Raster:
        """Scale to [0, 1], pad to a square and resize. Values beyond the training range saturate."""
        low, high, neutral = np.array([self.low, self.high, self.neutral], np.float32)[..., None, None]
        rows, columns = fields.shape[1:]
        side = max(rows, columns)
        top, left = (side - rows) // 2, (side - columns) // 2

        square = np.full((3, side, side), np.nan, np.float32)
        square[:, top : top + rows, left : left + columns] = self.style.levels(fields)
        square = np.where(np.isnan(square), neutral, square)
        square = ((square - low) / np.maximum(high - low, 1e-6)).clip(0, 1)

        size = (self.style.size, self.style.size)
        return np.array([Image.fromarray(plane).resize(size, Image.Resampling.BILINEAR) for plane in square])


def picture(raster: Raster) -> Image.Image:
    """The raster as an 8-bit image, for people and other trainers. The network itself reads floats."""
    return Image.fromarray((raster * 255).round().astype(np.uint8).transpose(1, 2, 0))
