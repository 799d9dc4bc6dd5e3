"""The `[dashboard]` table."""

from pydantic import Field

from worktop.models.rig import Table


class DashboardConfig(Table):
    enabled: bool = True
    port: int = Field(default=0, ge=0, le=65535)
    """On 127.0.0.1 only. With 0 a free one is taken, and `worktop dashboard` prints the link."""
