"""Views of a dataset that are made for people."""
