"""One module a file format. Each has `read(path, request)`, which returns a `Dataset`."""
