"""Masks as a source states them, and what their values mean for a whole dataset."""
