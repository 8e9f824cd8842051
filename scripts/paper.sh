#!/usr/bin/env bash
# The whole paper: from a news corpus to both of its tables. Run again, it resumes.
#   bash scripts/paper.sh --news news.jsonl --weather era5.zarr --out runs/paper
# It asks the server at the recipe's extraction.endpoint. With SERVE=1 it starts that on this node's GPUs first, and
# stops it before training.
set -euo pipefail
scripts="$(dirname "$0")"

if [[ "${SERVE:-}" == 1 ]]; then
  bash "$scripts/serve_extractor.sh" &
  server=$!
  trap 'kill "$server"' EXIT
  until curl --silent --fail --output /dev/null http://127.0.0.1:8000/health; do
    kill -0 "$server"
    sleep 5
  done
  ZERO=none RANKS=1 bash "$scripts/launch.sh" tables "${RECIPE:-paper}" --extract-only "$@"
  kill "$server"
  trap - EXIT
  wait "$server" || true
fi
exec bash "$scripts/launch.sh" tables "${RECIPE:-paper}" "$@"
