"""`pixmill audit`: its checks, its findings and its HTML page."""
