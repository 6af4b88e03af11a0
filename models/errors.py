"""Failures that a user can mend. Each message names the cause."""


class RiceleafError(Exception):
    """Shown as one line by the command, and as an error body with this status over HTTP."""

    code = "bad_request"
    status = 400


class BundleError(RiceleafError):
    code = "bad_bundle"


class EmptyFile(RiceleafError):
    code = "empty_file"


class NotAPhoto(RiceleafError):
    code = "not_a_photo"
    status = 415


class DamagedPhoto(RiceleafError):
    code = "damaged_photo"
    status = 422


class TooLarge(RiceleafError):
    code = "too_large"
    status = 413
