"""The decode stage, which turns a listing into shards of finished rows in the scratch folder."""
