"""Reads, resizes and shows "deep" pixels: those that keep their 16-bit, float or multi-band values."""
