"""Files that hold many images with their labels: Parquet, Arrow, WebDataset shards, CIFAR batches and datasets."""
