#!/usr/bin/env bash
# Both of the paper's tables. Arguments go to `cllmate tables`:
#   bash scripts/tables.sh --events EVENTS --weather WEATHER --out runs/tables
set -euo pipefail
caller="$PWD"
source "$(dirname "$0")/setup.sh"
cd "$caller"

cllmate tables "$@"
