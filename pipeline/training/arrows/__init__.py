"""Training of the arrow proposer, the verifier and their calibration."""
