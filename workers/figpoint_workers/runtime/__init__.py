"""What the roles and commands share: connections, the store, ingestion, deletion, logging and the main loop."""
