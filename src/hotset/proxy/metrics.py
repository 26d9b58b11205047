"""Prometheus metrics. No label comes from a request, so their number is bounded."""

import os
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

from hotset.ledger.charges import Charge

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"
"""The variable that names where workers keep their counts, so that any can answer for all."""
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)
_LEDGER = {
    "tokens_sent": ("sent_tokens", "Prompt tokens sent, hidden rounds included"),
    "tokens_without": ("without_tokens", "Prompt tokens that clients would have sent, estimated"),
    "cache_read": ("cache_read_tokens", "Prompt tokens read from the provider's cache"),
    "cache_write": ("cache_write_tokens", "Prompt tokens written to the provider's cache"),
    "output": ("output_tokens", "Tokens that models wrote"),
    "cost": ("cost_dollars", "Cost at list prices"),
    "cost_without": ("without_dollars", "Cost without hotset, estimated"),
    "rewrites": ("rewrites", "Rewrites of what had been sent"),
    "recalls": ("recalls", "Recalls answered"),
    "rereads": ("rereads", "Tools run again for an evicted result"),
    "thrashing": ("thrashing_requests", "Requests made while thrashing"),
    "unmanaged": ("unmanaged_requests", "Requests passed through untouched"),
}


class Metrics:
    CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ours: dict[str, Any] = {"namespace": "hotset", "registry": self._registry}
        if SHARED_FOLDER in os.environ:
            MultiProcessCollector(self._registry)  # type: ignore[no-untyped-call]
            ours["registry"] = None
        else:
            ProcessCollector(registry=self._registry)
        self.active = Gauge("active_requests", "Under way", multiprocess_mode="livesum", **ours)
        self.store_up = Gauge("store_up", "It answers", multiprocess_mode="mostrecent", **ours)
        self._requests = Counter("requests", "Requests", ["tenant", "api", "status"], **ours)
        self._seconds, self._planning = (
            Histogram(name, meaning, ["api"], buckets=_SECONDS, **ours)
            for name, meaning in (
                ("request_seconds", "From a request's headers to its reply's end"),
                ("planning_seconds", "Parsing, planning and sealing a request"),
            )
        )
        self._ledger = {
            column: Counter(name, meaning, ["tenant"], **ours)
            for column, (name, meaning) in _LEDGER.items()
        }

    def visited(
        self, tenant: str, api: str, status: int | None, seconds: float, planning: float | None
    ) -> None:
        self._requests.labels(tenant, api, status).inc()
        self._seconds.labels(api).observe(seconds)
        if planning is not None:
            self._planning.labels(api).observe(planning)

    def charged(self, tenant: str, charge: Charge) -> None:
        for column, counter in self._ledger.items():
            counter.labels(tenant).inc(max(getattr(charge, column) or 0, 0))

    def exposition(self) -> bytes:
        return generate_latest(self._registry)
