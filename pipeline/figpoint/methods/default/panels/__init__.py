"""Panel detection by neural networks."""
