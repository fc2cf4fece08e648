"""Image decoding, geometry, resampling and encoding."""
