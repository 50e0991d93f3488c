"""`pixmill bench`: times the decoders on a sample of the user's own images."""
