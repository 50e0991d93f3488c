"""Turns an encoded image into a dataset's row: decoding, orientation, colour conversion and resizing."""
