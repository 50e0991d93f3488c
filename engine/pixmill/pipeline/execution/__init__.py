"""Worker pools, local or on a cluster, and the memory budget that limits them."""
