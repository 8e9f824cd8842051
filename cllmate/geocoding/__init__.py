"""From place names to coordinates: the offline `gazetteer` over its `index`, and other geopy `services`."""
