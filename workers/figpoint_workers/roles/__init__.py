"""The long-running processes: intake, dispatcher, fetcher, follower, worker and notifier."""
