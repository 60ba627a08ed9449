"""Browser tests. A package, so that the browser closes after the last of them."""
