"""The configuration files of the services, which share one folder and one loopback interface."""

import os
import shutil
import sys
from pathlib import Path

VENV = Path(sys.prefix)
# `brief` is a second Keystone, whose tokens expire within a test.
PORTS = {
    "keystone": 5000,
    "brief": 5001,
    "glance": 9292,
    "placement": 8778,
    "neutron": 9696,
    "nova": 8774,
    "cinder": 8776,
}
URLS = {name: f"http://127.0.0.1:{port}" for name, port in PORTS.items()}
AUTH_URL = URLS["keystone"] + "/v3"
PASSWORD = "test-password"
# Neutron's test mechanism driver binds ports only on a host of this name.
HOST = "host-ovs-filter-active"
BRIEF_TOKEN_SECONDS = 10
PAGE_SIZE = 2

Sections = dict[str, dict[str, object]]


def database_url(state: Path, name: str) -> str:
    return f"sqlite:///{state}/{name}.db?timeout=60"


def sections(state: Path) -> dict[str, Sections]:
    def database(name: str) -> dict[str, object]:
        return {"connection": database_url(state, name), "sqlite_synchronous": False}

    login: dict[str, object] = {
        "auth_type": "password",
        "auth_url": AUTH_URL,
        "username": "admin",
        "password": PASSWORD,
        "project_name": "admin",
        "user_domain_id": "default",
        "project_domain_id": "default",
    }

    def tokens(kind: str) -> dict[str, object]:
        own = {"www_authenticate_uri": AUTH_URL, "interface": "public", "service_type": kind}
        return {**login, **own}

    keystone: Sections = {
        "database": database("keystone"),
        "fernet_tokens": {"key_repository": state / "fernet"},
        "fernet_receipts": {"key_repository": state / "fernet"},
        "credential": {"key_repository": state / "credential"},
        "cache": {"backend": "dogpile.cache.memory_pickle"},
        "identity": {"password_hash_rounds": 4},
    }
    return {
        "keystone": keystone,
        "brief": {**keystone, "token": {"expiration": BRIEF_TOKEN_SECONDS}},
        "placement": {
            "placement_database": database("placement"),
            "keystone_authtoken": tokens("placement"),
        },
        "glance": {
            "DEFAULT": {"enabled_backends": "file:file", "api_limit_max": PAGE_SIZE},
            "database": database("glance"),
            "keystone_authtoken": tokens("image"),
            "glance_store": {"default_backend": "file"},
            "file": {"filesystem_store_datadir": state / "images"},
            "os_glance_staging_store": {"filesystem_store_datadir": state / "staging"},
            "os_glance_tasks_store": {"filesystem_store_datadir": state / "tasks"},
            "paste_deploy": {
                "flavor": "keystone",
                "config_file": VENV / "etc/glance/glance-api-paste.ini",
            },
        },
        "neutron": {
            "DEFAULT": {
                "core_plugin": "ml2",
                "service_plugins": "router",
                "api_paste_config": VENV / "etc/neutron/api-paste.ini",
                "rpc_workers": 0,
                "dhcp_agent_notification": False,
                "notify_nova_on_port_status_changes": False,
                "pagination_max_limit": PAGE_SIZE,
            },
            "database": database("neutron"),
            "keystone_authtoken": tokens("network"),
            "nova": login,
            "ml2": {
                "type_drivers": "flat,vxlan,local,vlan",
                "project_network_types": "vxlan",
                "mechanism_drivers": "test",
                "extension_drivers": "port_security",
            },
            "ml2_type_vxlan": {"vni_ranges": "1:200"},
        },
        "nova": {
            "DEFAULT": {
                "compute_driver": "fake.FakeDriver",
                "vif_plugging_is_fatal": False,
                "vif_plugging_timeout": 0,
            },
            "database": database("nova"),
            "api_database": database("nova_api"),
            "keystone_authtoken": tokens("compute"),
            "api": {"max_limit": PAGE_SIZE},
            "scheduler": {"workers": 1},
            "vnc": {"enabled": False},
            "placement": login,
            "neutron": login,
            "cinder": login,
            "service_user": {**login, "send_service_user_token": True},
        },
        "cinder": {
            "DEFAULT": {
                "api_paste_config": VENV / "etc/cinder/api-paste.ini",
                "resource_query_filters_file": VENV / "etc/cinder/resource_filters.json",
                "enabled_backends": "fake",
                "osapi_max_limit": PAGE_SIZE,
            },
            "database": database("cinder"),
            "keystone_authtoken": tokens("block-storage"),
            "nova": login,
            "fake": {
                "volume_driver": "cinder.tests.fake_driver.FakeLoggingVolumeDriver",
                "target_helper": "fake",
            },
        },
    }


def configure(state: Path) -> None:
    """Writes the files, and sets the variables by which child processes find them."""
    common: Sections = {
        # `fake:/` is oslo.messaging's bus in memory.
        "DEFAULT": {
            "transport_url": "fake:/",
            "state_path": state,
            "host": HOST,
            "my_ip": "127.0.0.1",
        },
        "oslo_concurrency": {"lock_path": state / "locks"},
    }
    for name, own in sections(state).items():
        lines = []
        for section, values in [*common.items(), *own.items()]:
            lines += [f"[{section}]", *(f"{key} = {value}" for key, value in values.items())]
        (state / f"{name}.conf").write_text("\n".join(lines) + "\n")
    shutil.copy(state / "glance.conf", state / "glance-api.conf")
    shutil.copy(VENV / "etc/nova/api-paste.ini", state)
    for key in [key for key in os.environ if key.startswith("OS_") or "_proxy" in key.lower()]:
        del os.environ[key]
    os.environ.update(
        {f"OS_{name.upper()}_CONFIG_DIR": str(state) for name in PORTS},
        OS_NOVA_DISABLE_EVENTLET_PATCHING="1",
        OS_CINDER_DISABLE_EVENTLET_PATCHING="1",
        PATH=f"{VENV}/bin:{os.environ['PATH']}",
    )
    # Without cached bytecode, every start would compile all of OpenStack again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
