"""Events: the `record` that every stage works with, its `names`, and the `readers` of files and of a `catalogue`."""
