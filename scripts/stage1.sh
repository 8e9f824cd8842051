#!/usr/bin/env bash
# Stage 1: the LLM learns the causal graph. Arguments go to `cllmate train`, and launch.sh lists the variables.
#   bash scripts/stage1.sh --events events.jsonl --weather era5.zarr --out runs/paper --set stage1.lr=2e-4
exec bash "$(dirname "$0")/launch.sh" train "${RECIPE:-paper}" --stage 1 "$@"
