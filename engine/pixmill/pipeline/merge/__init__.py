"""The merge stage, which writes decoded shards into staged datasets."""
