"""Events, signatures and URLs: what the client and the server share."""
