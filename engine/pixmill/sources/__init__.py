"""Reads sources (folders, archives, shards, Python datasets) into a listing of images and their annotations."""
