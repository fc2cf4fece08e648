"""Region segmentation on a log-polar grid around each marker."""
