"""The job table: ingestion, leases, state transitions, retries and operator actions."""
