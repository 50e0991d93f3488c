"""Readers for files that hold many images and labels: Parquet, Arrow, WebDataset, CIFAR and pixmill datasets."""
