"""Follow Oklahoma City through the week of a tornado outbreak, with the model that scripts/quickstart.sh trains.

Usage: python playground/follow_a_storm.py [RUN_FOLDER]
"""

import sys
from datetime import date, timedelta
from pathlib import Path

import cllmate

run = Path(sys.argv[1] if len(sys.argv) > 1 else "runs/quickstart")
model = cllmate.Forecaster.load(run / "model")

for day in (date(2010, 5, 7) + timedelta(i) for i in range(7)):
    (forecast,) = cllmate.forecast(model, run / "sample", day, "Oklahoma City").forecasts
    events = ", ".join(f"{named.event} {named.chance:.0%}" for named in forecast.events)
    print(f"{day}  any report {forecast.chance:4.0%} (usually {forecast.usual:.1%})  {events}")
