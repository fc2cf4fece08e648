"""Articles: their identity, versions, visibility and completion, and feed cursors."""
