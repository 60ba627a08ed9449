"""Background maintenance of routers. Each job runs on one replica at a time."""
