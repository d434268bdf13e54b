"""Failures in the shape of OpenAI's."""

from starlette.responses import JSONResponse

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}
_RETRY_AFTER_S = 1


class Refusal(Exception):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind, printable = _TYPES.get(status, "invalid_request_error"), message.encode(errors="replace").decode()
        self.error = {"message": printable, "type": kind, "param": param, "code": code}

    def response(self) -> JSONResponse:
        headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": str(_RETRY_AFTER_S)}}.get(self.status)
        return JSONResponse({"error": self.error}, self.status, headers)
