"""Signs requests with the vendors' packages, and prints the results. Nothing is sent.

The argument is a JSON list of requests as a driver wrote them, each with a key, the time and a
nonce. A result is the Authorization header, or for CloudStack all the parameters, sorted.
"""

import hashlib
import json
import sys
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib import import_module
from typing import Any
from urllib.parse import SplitResult, parse_qsl, urlsplit

LIFETIME_SECONDS = 600


@dataclass
class Case:
    vendor: str
    method: str
    url: str
    headers: dict[str, str]
    body: str
    key_id: str
    secret: str
    now: int
    nonce: str

    @property
    def parts(self) -> SplitResult:
        return urlsplit(self.url)

    @property
    def query(self) -> list[tuple[str, str]]:
        return parse_qsl(self.parts.query, keep_blank_values=True)

    def time(self, layout: str, offset: int = 0) -> str:
        return datetime.fromtimestamp(self.now + offset, UTC).strftime(layout)


def alibaba(case: Case) -> Any:
    digest = hashlib.sha256(case.body.encode()).hexdigest()
    request = import_module("Tea.request").TeaRequest()
    request.method, request.pathname, request.query = case.method, case.parts.path, dict(case.query)
    request.headers = case.headers | {
        "host": case.parts.netloc,
        "x-acs-date": case.time("%Y-%m-%dT%H:%M:%SZ"),
        "x-acs-signature-nonce": case.nonce,
        "x-acs-content-sha256": digest,
    }
    client = import_module("alibabacloud_openapi_util.client").Client
    return client.get_authorization(request, "ACS3-HMAC-SHA256", digest, case.key_id, case.secret)


def tencent(case: Case) -> Any:
    key = import_module("tencentcloud.common.credential").Credential(case.key_id, case.secret)
    client = import_module("tencentcloud.common.abstract_client").AbstractClient(key, "")
    header = case.headers | {"Host": case.parts.netloc, "X-TC-Timestamp": str(case.now)}
    request = import_module("tencentcloud.common.http.request").RequestInternal()
    request.method, request.uri, request.header = case.method, case.parts.path, header
    request.data = case.parts.query if case.method == "GET" else case.body
    day = case.time("%Y-%m-%d")
    signature = client._get_tc3_signature({}, request, day, "cvm", case.secret)
    return (
        f"TC3-HMAC-SHA256 Credential={case.key_id}/{day}/cvm/tc3_request, "
        f"SignedHeaders=content-type;host, Signature={signature}"
    )


def huawei(case: Case) -> Any:
    credentials = import_module("huaweicloudsdkcore.auth.credentials")
    key = credentials.BasicCredentials(case.key_id, case.secret)
    request = import_module("huaweicloudsdkcore.sdk_request").SdkRequest(
        method=case.method,
        host=case.parts.netloc,
        resource_path=case.parts.path,
        query_params=case.query,
        header_params=case.headers | {"X-Sdk-Date": case.time("%Y%m%dT%H%M%SZ")},
        body=case.body,
    )
    signer = import_module("huaweicloudsdkcore.signer.signer").Signer(key)
    return signer.sign(request).header_params["Authorization"]


def cloudstack(case: Case) -> Any:
    package = import_module("cs.client")
    parameters = dict(case.query + parse_qsl(case.body, keep_blank_values=True)) | {
        "apiKey": case.key_id,
        "signatureVersion": "3",
        "expires": case.time(package.EXPIRES_FORMAT, LIFETIME_SECONDS),
    }
    package.CloudStack(case.url, case.key_id, case.secret)._sign(parameters)
    return sorted(parameters.items())


def exoscale(case: Case) -> Any:
    draft = import_module("requests").Request(case.method, case.url, data=case.body.encode())
    request = draft.prepare()
    signer = import_module("exoscale_auth").ExoscaleV2Auth(case.key_id, case.secret)
    signer._sign_request(request, case.now + LIFETIME_SECONDS)
    return request.headers["Authorization"]


if __name__ == "__main__":
    signers = {sign.__name__: sign for sign in (alibaba, tencent, huawei, cloudstack, exoscale)}
    cases = [Case(**case) for case in json.loads(sys.argv[1])]
    print(json.dumps([signers[case.vendor](case) for case in cases]))
