"""File access: local disks and buckets, and the folders, zips and tars on them as trees of files."""
