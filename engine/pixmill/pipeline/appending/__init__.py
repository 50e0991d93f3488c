"""Adding to a published dataset."""
