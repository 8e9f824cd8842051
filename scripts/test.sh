#!/usr/bin/env bash
# Lint, check types and run the tests. Arguments go to pytest.
set -euo pipefail
# The timm towers need torchvision, which has to match its torch.
TORCH="torch==2.14.1 torchvision==0.29.1" EXTRAS="[dev]"
source "$(dirname "$0")/setup.sh"

ruff check .
ruff format --check .
mypy
pytest "$@"
