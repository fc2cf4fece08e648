"""Figure and caption extraction from PDF articles."""
