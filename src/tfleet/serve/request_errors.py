"""Why a request was not answered, in terms that both protocols can report."""

from grpc import StatusCode

from tfleet import wire

MAX_REQUEST_BYTES = 64 << 20
MAX_ROWS = 250_000
MAX_GRPC_VALUES = 16_000_000  # in a reply
MAX_JSON_VALUES = 4_000_000  # in a request or a reply


class RequestError(Exception):
    def __init__(self, message: str, code: StatusCode = StatusCode.INVALID_ARGUMENT) -> None:
        # Messages quote the request, and gRPC carries them in a header of limited size.
        super().__init__(message[:1500])
        self.code = code


class TooLarge(RequestError):
    def __init__(self, what: str) -> None:
        super().__init__(f"{what}. {wire.FEWER_ROWS}", StatusCode.RESOURCE_EXHAUSTED)
