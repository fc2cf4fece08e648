"""Training of the modality classifier."""
