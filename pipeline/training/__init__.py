"""Synthesis and training for the shipped models. It is the only code that needs torch, and is not shipped."""
