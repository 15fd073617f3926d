"""Why a request was not answered, in terms that both protocols can report."""

from grpc import StatusCode

MAX_REQUEST_BYTES = 64 << 20


class RequestError(Exception):
    def __init__(self, message: str, code: StatusCode = StatusCode.INVALID_ARGUMENT) -> None:
        # Messages quote the request, and gRPC carries them in a header of limited size.
        super().__init__(message[:1500])
        self.code = code
