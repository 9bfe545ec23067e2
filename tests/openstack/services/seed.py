"""What the cloud's operator provides: the catalog, images, an external network and flavors."""

import json
from typing import Any
from urllib.request import Request, urlopen

from configuration import AUTH_URL, PASSWORD, URLS


class Administrator:
    def __init__(self) -> None:
        admin = {"name": "admin", "domain": {"id": "default"}}
        identity = {"methods": ["password"], "password": {"user": {**admin, "password": PASSWORD}}}
        body = json.dumps({"auth": {"identity": identity, "scope": {"project": admin}}})
        headers = {"Content-Type": "application/json"}
        with urlopen(Request(f"{AUTH_URL}/auth/tokens", body.encode(), headers)) as reply:
            self.token: str = reply.headers["X-Subject-Token"]
            self.identity: Any = json.load(reply)["token"]

    def send(self, method: str, url: str, body: object = None) -> Any:
        kind = "application/octet-stream" if isinstance(body, bytes) else "application/json"
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"X-Auth-Token": self.token, "Content-Type": kind}
        with urlopen(Request(url, data, headers, method=method)) as reply:
            return json.loads(reply.read() or "null")

    def make(self, base: str, kind: str, members: dict[str, object]) -> str:
        return str(self.send("POST", f"{base}/{kind}s", {kind: members})[kind]["id"])


def catalog() -> None:
    admin = Administrator()
    for name, kind, path in [
        ("nova", "compute", "/v2.1"),
        ("glance", "image", ""),
        ("neutron", "network", ""),
        ("placement", "placement", ""),
        ("cinder", "block-storage", "/v3"),
    ]:
        service = admin.make(AUTH_URL, "service", {"name": name, "type": kind})
        for interface in ("public", "internal"):
            place = {"interface": interface, "region_id": "RegionOne", "url": URLS[name] + path}
            admin.make(AUTH_URL, "endpoint", {"service_id": service, **place})
    role = admin.send("GET", f"{AUTH_URL}/roles?name=service")["roles"][0]["id"]
    project, user = admin.identity["project"]["id"], admin.identity["user"]["id"]
    admin.send("PUT", f"{AUTH_URL}/projects/{project}/users/{user}/roles/{role}")


def images_and_network() -> None:
    admin, images = Administrator(), URLS["glance"] + "/v2/images"
    # Glance lists the newest first, so the default image is on the second page.
    for name in ("Ubuntu 24.04", "Ubuntu 24.04 NVIDIA", "Debian 12"):
        form = {"disk_format": "raw", "container_format": "bare", "architecture": "x86_64"}
        image = admin.send("POST", images, {"name": name, "visibility": "public", **form})
        admin.send("PUT", f"{images}/{image['id']}/file", bytes(4096))
    neutron = URLS["neutron"] + "/v2.0"
    network = admin.make(neutron, "network", {"name": "public", "router:external": True})
    subnet = {"ip_version": 4, "cidr": "203.0.113.0/24", "enable_dhcp": False}
    admin.make(neutron, "subnet", {"network_id": network, **subnet})


def flavors() -> None:
    admin, nova = Administrator(), URLS["nova"] + "/v2.1"
    for name, vcpus, ram, disk in [
        ("small", 1, 2048, 20),
        ("medium", 2, 4096, 40),
        ("diskless", 2, 4096, 0),
        ("nohost", 1, 512, 1),
    ]:
        size = {"vcpus": vcpus, "ram": ram, "disk": disk}
        flavor = admin.make(nova, "flavor", {"name": name, **size})
    # The last is within the quota, but no host has this trait.
    specs = {"extra_specs": {"trait:HW_CPU_X86_AVX512F": "required"}}
    admin.send("POST", f"{nova}/flavors/{flavor}/os-extra_specs", specs)
