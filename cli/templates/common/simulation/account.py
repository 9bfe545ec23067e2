"""What the cloud holds."""

import time
from dataclasses import dataclass

TOKEN = "simulation-only-token"
REGIONS = ["north1", "south1"]
IMAGES = ["ubuntu-24.04", "debian-13"]
BOOT_MS = 3_000
DELETE_MS = 2_000


@dataclass(frozen=True)
class Plan:
    id: str
    cpus: int
    memory_mib: int
    disk_gb: int
    arch: str
    hourly_eur: float


PLANS = {
    plan.id: plan
    for plan in [
        Plan("small", 1, 2048, 20, "amd64", 0.01),
        Plan("medium", 2, 4096, 40, "amd64", 0.02),
        Plan("large", 4, 8192, 80, "amd64", 0.04),
        Plan("small-arm", 2, 4096, 40, "arm64", 0.01),
    ]
}


@dataclass
class Server:
    id: int
    name: str
    labels: dict[str, str]
    created_ms: int
    region: str = REGIONS[0]
    plan: Plan = PLANS["small"]
    image: str = IMAGES[0]
    disk_gb: int = 20
    spot: bool = False
    user_data: str = ""
    fails: bool = False
    gone_at_ms: "int | None" = None
    # Somebody else's: the suite fails if the driver changes it.
    foreign: bool = False
    revision: int = 0

    def status(self, now_ms: int) -> str:
        if self.gone_at_ms is not None:
            return "deleting"
        if now_ms < self.created_ms + BOOT_MS:
            return "starting"
        return "failed" if self.fails else "running"

    def address(self, now_ms: int) -> "str | None":
        return f"203.0.113.{self.id % 254 + 1}" if self.status(now_ms) == "running" else None


def real_time_ms() -> int:
    return time.time_ns() // 1_000_000


class Account:
    def __init__(self) -> None:
        self.reset(seed=0)
        # Until the suite takes over, time passes by itself.
        self.clock_runs = True

    def reset(self, seed: int) -> None:
        self.clock_runs = False
        self.started_ms = real_time_ms()
        self.advanced_ms = 0
        self.last_id = 1000 + seed % 1_000_000
        self.all_servers: list[Server] = []
        self.requests = 0
        self.switches: set[str] = set()
        self.throttled_until_ms = 0
        self.next_create_fails = False

    @property
    def now_ms(self) -> int:
        return (real_time_ms() if self.clock_runs else self.started_ms) + self.advanced_ms

    @property
    def servers(self) -> list[Server]:
        """Those that exist, and so bill, oldest first."""
        now = self.now_ms
        return [it for it in self.all_servers if it.gone_at_ms is None or now < it.gone_at_ms]

    def next_id(self) -> int:
        self.last_id += 1
        return self.last_id

    def in_stock(self, plan: Plan) -> bool:
        return plan.id != "small" or "stock-out" not in self.switches
