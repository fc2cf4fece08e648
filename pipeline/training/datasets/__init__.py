"""Access to the labelled training sets."""
