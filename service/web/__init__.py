"""HTTP infrastructure shared by all routes: authentication, request limits and error responses."""
