"""Platform tests. A package, so that the replicas stop after the last of them."""
