"""In-memory router instances, kept in sync with their journals in Redis."""
