"""Domain model shared by all layers: settings, records, responses, limits and errors."""
