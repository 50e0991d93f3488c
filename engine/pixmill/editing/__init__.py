"""`pixmill edit`: corrects a dataset's labels, classes and splits without its sources."""
