"""Daily weather: files (`conventions`, `daily`), the zarr `store`, and `windows` cut from either."""
