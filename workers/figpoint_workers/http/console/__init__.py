"""The console: server-rendered pages, one module a page."""
