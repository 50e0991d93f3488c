"""Turns a description into a listing. It does what the description says or stops, and never guesses."""
