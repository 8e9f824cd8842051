"""The graph's ablation, with tiny models."""

import re

import graph_ablation
import pytest
from click.testing import CliRunner


@pytest.mark.slow
def test_the_graph_ranks_a_consequence_that_nothing_else_teaches(data, tiny, tmp_path):
    """In the simulated region, only a heatwave leads to heatstroke."""
    settings = tiny | {"encoder.max_steps": 100, "encoder.lr": 0.02, "encoder.min_reports": 12, "stage2.max_steps": 2}
    options = [f"--{key}={value}" for key, value in (data | {"out": tmp_path, "hold-out": "heatstroke"}).items()]
    done = CliRunner().invoke(graph_ablation.main, options + [f"--set={key}={own}" for key, own in settings.items()])
    assert done.exit_code == 0, done.output
    assert float(re.findall(r"graph in forecast +([\d.]+)", done.output)[-1]) > 0.8
