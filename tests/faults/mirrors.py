"""Copies of the results, as a downstream index keeps them: each reads a figure only when it is notified of a change."""

import json

from figpoint_db import queries


class Mirror:
    """`entries` holds, by id, the type of the latest change and the document that was read after it."""

    def __init__(self, database):
        self._database = database
        self._sequences = {}
        self.entries = {}

    def apply_changes(self, changes):
        """Apply (sequence, type, id) triples, which may be repeated or out of order."""
        change_types = {}
        for sequence, change_type, figure_id in changes:
            if sequence > self._sequences.get(figure_id, 0):
                self._sequences[figure_id], change_types[figure_id] = sequence, change_type
        rows = map(json.loads, queries.iterate_documents(self._database, ids=list(change_types)))
        documents = {row["id"]: row for row in rows}
        for figure_id, change_type in change_types.items():
            if change_type in ("figure.deleted", "figure.hidden"):
                self.entries.pop(figure_id, None)
            else:
                self.entries[figure_id] = change_type, documents.get(figure_id)


class FeedMirror(Mirror):
    """Follows `GET /v1/changes` from its cursor."""

    def __init__(self, database, client):
        super().__init__(database)
        self._client = client
        self.cursor = None

    def update(self):
        if changes := list(self._client.iterate_changes(self.cursor)):
            self.apply_changes((change["sequence"], change["type"], change["id"]) for change in changes)
            self.cursor = changes[-1]["cursor"]


class WebhookMirror(Mirror):
    """Follows the deliveries that a `WebhookReceiver` has accepted."""

    def __init__(self, database, receiver):
        super().__init__(database)
        self._receiver = receiver
        self._applied_count = 0

    def update(self):
        payloads = list(self._receiver.payloads.values())[self._applied_count :]
        self.apply_changes(
            (payload["data"]["sequence"], payload["type"], payload["data"]["id"]) for payload in payloads
        )
        self._applied_count += len(payloads)
