"""From a model and weather to the forecasts of some `places` on a `schedule`, and the `bulletin` that renders them.

A model with an encoder forecasts `cells` from its `outlooks`. One without asks its LLM about `windows`.
A day's forecasts become `areas` and `summaries`, and those become `panels` for the `pages` and the `posters`.
"""
