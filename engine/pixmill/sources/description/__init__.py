"""The description of a source: plain data that says where its images, splits and targets are."""
