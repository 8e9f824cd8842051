"""Events: the `record` that every stage works with, and the `readers` of event files."""
