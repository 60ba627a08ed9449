"""Prometheus metrics. Unauthenticated responses contain no router names, so scraping is public."""

from collections.abc import Iterator, Sequence

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from callrouter.service import metrics
from callrouter.service.actions.references import find_router_warnings
from callrouter.service.replica.instance import RouterInstance
from callrouter.service.replica.registry import RouterRegistry
from callrouter.service.web.routing import ServiceDependency, authenticate_request

routes = APIRouter(tags=["Status"])

_GAUGES = {
    "turned_away_destinations": "Destinations that callers have begun to decline",
    "failing_checks": "Checks that failed in their latest run",
    "warnings": "Flaws in settings and destinations, such as targets that cannot be dialled",
}


@routes.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def get_metrics(request: Request, service: ServiceDependency) -> Response:
    """Return Prometheus metrics. A key with read access adds per-router `callrouter_router_*`."""
    replicas, authorized_routers = list(service.routers), []
    if request.headers.get("authorization", "").lower().startswith("bearer "):
        grant = await authenticate_request(request)
        authorized_routers = [
            r for r in replicas if grant.role != "ivr" and grant.router in (None, r.name)
        ]
    text = generate_latest() + generate_latest(
        _RouterCollector(service.routers, authorized_routers)
    )
    return Response(text, media_type=CONTENT_TYPE_LATEST)


class _RouterCollector(Collector):
    def __init__(
        self, routers: RouterRegistry, authorized_routers: Sequence[RouterInstance]
    ) -> None:
        self._gauge_values = {
            replica.name: _get_gauge_values(routers, replica) for replica in routers
        }
        self._authorized_routers = authorized_routers

    def collect(self) -> Iterator[Metric]:
        for index, (name, help) in enumerate(_GAUGES.items()):
            total = sum(values[index] for values in self._gauge_values.values())
            yield GaugeMetricFamily(f"callrouter_{name}", help, total)
            gauge = GaugeMetricFamily(f"callrouter_router_{name}", help, labels=["router"])
            for replica in self._authorized_routers:
                gauge.add_metric([replica.name], self._gauge_values[replica.name][index])
            yield gauge
        for router_counter in metrics.ROUTER_COUNTERS:
            labels = ["router", router_counter.label]
            counter = CounterMetricFamily(
                f"callrouter_router_{router_counter.name}", router_counter.help, labels=labels
            )
            for replica in self._authorized_routers:
                for value, count in router_counter.by_router[replica.name].items():
                    counter.add_metric([replica.name, value], count)
            yield counter


def _get_gauge_values(routers: RouterRegistry, replica: RouterInstance) -> tuple[int, int, int]:
    monitor = replica.monitor
    return (
        len(monitor.decline_alerts),
        len(monitor.failing_checks),
        len(find_router_warnings(routers, replica)),
    )
