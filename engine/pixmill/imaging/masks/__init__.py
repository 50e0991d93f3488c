"""Turns a mask file or polygons into class ids that are aligned with their image."""
