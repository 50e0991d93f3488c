"""The five stages of a conversion: scan, produce, place, merge and publish."""
