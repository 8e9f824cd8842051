#!/usr/bin/env bash
# Train on the sample's real storms, show the outlook of an outbreak in its test year, and say how the model scored.
# Arguments go to `cllmate run`, whose recipe is quick unless the first one names another. --out or OUT names the folder.
set -euo pipefail
EXTRAS=demo,grib # what the README's next steps need
source "$(dirname "$0")/setup.sh"
out="${OUT:-runs/quickstart}"
[[ "${1:--}" != -* ]] || set -- quick "$@"
previous=
for argument; do
  [[ "$previous" != --out && "$argument" != --out=* ]] || out="${argument#--out=}"
  previous="$argument"
done

cllmate run "$@" --sample --out "$out"
cllmate forecast "$out/model" --weather "$out/sample/weather.nc" --date 2010-05-10 --out "$out/outbreak.html"
echo
python scripts/show_outbreak.py "$out"
