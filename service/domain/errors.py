"""User-facing exceptions, each with an HTTP status and a stable error code."""


class ServiceError(Exception):
    status = 500
    code = "internal"


class Unauthorized(ServiceError):
    status = 401
    code = "unauthorized"


class Forbidden(ServiceError):
    status = 403
    code = "forbidden"


class NotFound(ServiceError):
    status = 404
    code = "not_found"


class TimedOut(ServiceError):
    status = 408
    code = "timed_out"


class Conflict(ServiceError):
    status = 409
    code = "conflict"


class PreconditionFailed(ServiceError):
    status = 412
    code = "precondition_failed"


class TooLarge(ServiceError):
    status = 413
    code = "too_large"


class Unsupported(ServiceError):
    status = 415
    code = "unsupported"


class InvalidInput(ServiceError):
    status = 422
    code = "invalid"


class Unavailable(ServiceError):
    """A transient failure: the same request may succeed on retry."""

    status = 503
    code = "unavailable"


class Overloaded(Unavailable):
    code = "overloaded"
