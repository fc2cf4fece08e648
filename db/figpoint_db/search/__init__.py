"""Search of regions by text and by example. `regions.search_regions` is the entry point."""
