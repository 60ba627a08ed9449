"""Helpers for a router with the targets and fallback that telephony adapters require."""

from harness.routers import RouterClient, assert_success

FALLBACK = "tel:+15550100"
TARGETS = {
    "lost_card": "tel:+15550101",
    "balance": "queue:balances",
    "pay_bill": "sip:bills@pbx.example.com",
}


def create_telephony_router(servers):
    router = RouterClient(servers[0]).update_settings(fallback=FALLBACK).add_examples()
    for name, target in TARGETS.items():
        assert_success(router.request("PUT", f"/destinations/{name}", json={"target": target}))
    for server in servers:
        RouterClient(server, router.name).wait_until_idle()
    return router


def apply_settings(router, servers, **settings):
    router.update_settings(**{"k": 3, "fallback": FALLBACK, "dialogue": {}} | settings)
    sync_replicas(router, servers)


def sync_replicas(router, servers):
    for server in servers:
        RouterClient(server, router.name).get()
