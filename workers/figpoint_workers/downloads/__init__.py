"""HTTP downloads under an address policy, size limits and per-host rate limits."""
