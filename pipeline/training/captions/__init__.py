"""The model that chooses the phrase for a mention of arrows."""
