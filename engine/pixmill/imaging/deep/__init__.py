"""Deep pixels: reading, resizing and showing values that are not 8-bit colour."""
