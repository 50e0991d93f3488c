"""Batches for training: their order, their reading and their augmentation."""
