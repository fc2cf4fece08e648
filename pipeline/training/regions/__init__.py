"""Training of the outliner, a small U-Net on the log-polar grid."""
