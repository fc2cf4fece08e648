"""Suspended webhook endpoints, and an index for listing figures by time."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("webhook_endpoints", sa.Column("suspended_at", sa.Double()))
    op.create_index("figures_time", "figures", [sa.text("coalesce(finished_at, queued_at)")])
