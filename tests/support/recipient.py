"""A receiver of notifications, which checks each one's signature."""

import base64
import hmac
import json

from harness import until
from mock_tool import Endpoint

KEY = bytes(range(32))


class Recipient(Endpoint):
    """`taken` has each body that it answered with 200, and `refused` the others."""

    def __init__(self):
        super().__init__(self._respond)
        self.status = 200
        self.taken, self.refused = [], []

    def config(self, name="ops", more=""):
        secret = base64.b64encode(KEY).decode()
        return f'[notify.{name}]\nurl = "{self.url}"\nsecret = "whsec_{secret}"\n{more}\n'

    def _respond(self, _path, headers, body):
        text = json.dumps(body, separators=(",", ":"), ensure_ascii=False)
        signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.{text}"
        signature = base64.b64encode(hmac.digest(KEY, signed.encode(), "sha256")).decode()
        sound = (headers["webhook-signature"], headers["webhook-id"]) == (
            f"v1,{signature}",
            body["id"],
        )
        status = self.status if sound else 401
        (self.taken if status == 200 else self.refused).append(body)
        return status, {}

    def told(self):
        """The type and run of each matter, also within digests."""
        return [(m["type"], m["run"]) for body in self.taken for m in body.get("items", [body])]

    def wait_for(self, kind, run):
        until(lambda: (kind, run) in self.told(), f"the {kind} of {run}")
        matters = (m for body in self.taken for m in body.get("items", [body]))
        return next(m for m in matters if (m["type"], m["run"]) == (kind, run))
