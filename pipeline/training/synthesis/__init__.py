"""Synthetic annotations (arrows, markers, text and other distractors) and image degradation."""
