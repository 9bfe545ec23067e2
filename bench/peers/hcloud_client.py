"""The official Hetzner client, against a server on loopback.

hcloud_client.py URL TOKEN get ID       prints the server's name
hcloud_client.py URL TOKEN list LABELS  lists once for each line of input; prints count and seconds
"""

import sys
import time

from hcloud import Client  # type: ignore[import-not-found]


def main() -> None:
    url, token, verb, subject = sys.argv[1:]
    if not url.startswith("http://127.0.0.1:"):
        sys.exit("the benchmark talks only to loopback")
    client = Client(token=token, api_endpoint=f"{url}/v1")
    if verb == "get":
        print(client.servers.get_by_id(int(subject)).name)
        return
    for _ in sys.stdin:
        start = time.perf_counter()
        servers = client.servers.get_all(label_selector=subject)
        print(len(servers), time.perf_counter() - start, flush=True)
        del servers


if __name__ == "__main__":
    main()
