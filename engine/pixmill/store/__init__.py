"""The dataset format: writing it safely, checking it, and reading it as a `Dataset`."""
