"""`pixmill append`: adds new and changed images to an existing dataset."""
