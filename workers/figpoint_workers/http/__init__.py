"""The HTTP server: probes, the API and the console."""
