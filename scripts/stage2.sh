#!/usr/bin/env bash
# Stage 2: raster instructions, then the test period's scores. It goes on from stage 1 in the same --out.
#   ZERO=3 bash scripts/stage2.sh --events events.jsonl --weather era5.zarr --out runs/paper --set stage2.batch=32
exec bash "$(dirname "$0")/launch.sh" run "${RECIPE:-paper}" "$@"
