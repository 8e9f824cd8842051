#!/usr/bin/env bash
# Train small pretrained backbones on the sample, then print a forecast and the scores.
# Arguments go to `cllmate run`, and OUT names the folder.
set -euo pipefail
EXTRAS=demo,grib # what the README's next steps need
source "$(dirname "$0")/setup.sh"
out="${OUT:-runs/quickstart}"

scores="$(cllmate run --sample --out "$out" "$@")"
echo
cllmate forecast "$out/model" --weather "$out/sample/weather.nc" --date 2010-05-10 --place "Oklahoma City"
echo
echo "$scores"
