"""Training of the marker proposer, the marker verifier and their calibration."""
