"""What a request meets first: the API key, and a direct path to `POST /predict`.

FastAPI's routing and middleware take longer than a small model takes over a text. So FastAPI
documents /predict and serves the other routes, and this module reads and checks its requests.
"""

import hmac
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any

from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sacin.serving.metrics import Metrics
from sacin.serving.schemas import Question

_KEYED_PATHS = ("/predict", "/model", "/metrics")
_CLIENT_CLOSED_REQUEST = 499  # nginx's status; only the metrics see it

Predict = Callable[[Question, Request], Awaitable[Response]]


class Gateway:
    """An ASGI application that checks the key before it reads any of a body."""

    def __init__(
        self,
        routes: ASGIApp,
        predict: Predict,
        api_key: str | None,
        max_body_bytes: int,
        metrics: Metrics,
    ) -> None:
        self._routes, self._predict, self._key = routes, predict, api_key
        self._max_body_bytes, self._metrics = max_body_bytes, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, request = time.monotonic(), Request(scope, receive)
        response = self._refusal(request)
        if (scope["method"], scope["path"]) == ("POST", "/predict"):
            try:
                response = response or await self._answer(request)
            except ClientDisconnect:
                response = Response(status_code=_CLIENT_CLOSED_REQUEST)
            self._metrics.count_request(response.status_code, time.monotonic() - started)
        await (response or self._routes)(scope, receive, send)

    def _refusal(self, request: Request) -> Response | None:
        """Return a 401 if the path needs the key and the request lacks it."""
        if not self._key or request.scope["path"] not in _KEYED_PATHS:
            return None
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        is_right = hmac.compare_digest(given.encode("latin-1"), self._key.encode())
        if scheme.lower() == "bearer" and is_right:
            return None
        hint = "send the header 'Authorization: Bearer <API key>'"
        return problem(401, hint, {"WWW-Authenticate": "Bearer"})

    async def _answer(self, request: Request) -> Response:
        """Read and validate a request to /predict, and answer it. No error repeats the input."""
        body = await self._body(request)
        if body is None:
            return problem(413, "Content Too Large (serve.max_body_bytes)")
        # A page on another site can make a browser send any other type without asking us first.
        media_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        if not (media_type.startswith("application/") and media_type.endswith(("/json", "+json"))):
            return problem(422, "send JSON, with the header 'Content-Type: application/json'")
        try:
            # pydantic's own JSON parser would refuse a text with half a surrogate pair.
            question = Question.model_validate(json.loads(body))
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, ("body", *first["loc"][:2])))[:80]
            return problem(422, f"{place}: {first['msg']}")
        except (ValueError, RecursionError):
            return problem(422, "body: JSON decode error")
        del body  # the queue's limit counts the texts alone
        return await self._predict(question, request)

    async def _body(self, request: Request) -> bytearray | None:
        """Read the body, or return None as soon as it is known to be too large."""
        if int(request.headers.get("content-length", 0)) > self._max_body_bytes:
            return None
        body = bytearray()
        while True:
            message = await request.receive()
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            body += message["body"]
            if len(body) > self._max_body_bytes:
                return None
            if not message["more_body"]:
                return body


def problem(status: int, detail: str, headers: dict[str, str] | None = None) -> Response:
    return json_response(status, {"detail": detail}, headers)


def json_response(status: int, content: Any, headers: dict[str, str] | None = None) -> Response:
    return Response(json.dumps(content), status, headers, "application/json")
