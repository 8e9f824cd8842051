"""How good a model is: `scores`, the `baselines` that it must beat, and the `report`."""
