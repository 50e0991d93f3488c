"""Codecs turn the ordinary files of one format into lines of pixels for the kernel. Pillow decides all the rest."""
