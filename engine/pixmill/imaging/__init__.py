"""Bytes in, one row out: decoder choice, orientation, colour and geometry."""
