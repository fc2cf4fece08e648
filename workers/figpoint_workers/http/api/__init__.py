"""The HTTP API: the webhook, figures, search, and their OpenAPI document."""
