"""Reading photos out of a request, in memory, with every limit applied as the bytes stream."""

import asyncio
import io
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field

from multipart import MultipartError, MultipartSegment, PushMultipartParser, parse_options_header
from starlette.requests import ClientDisconnect, Request

from riceleaf.models.errors import RiceleafError, TooLarge
from riceleaf.models.photo.limits import MAX_PHOTO_BYTES, check_photo_bytes
from riceleaf.service.errors import ClientGone, InvalidRequest, UploadTimeout
from riceleaf.service.http.admission import Share, full
from riceleaf.service.http.wrappings import HEAD_BYTES
from riceleaf.service.settings import MIB, Settings

# Room for a form's own headers and any text fields that a client adds.
_FORM_OVERHEAD_BYTES = MIB
_MOST_OTHER_FIELDS = 64
# What base64 adds to the largest photo, with its line ends and escaped slashes.
_JSON_OVERHEAD_BYTES = MAX_PHOTO_BYTES // 2


@dataclass
class Upload:
    filename: str | None = None
    size: int = 0
    _data: io.BytesIO = field(default_factory=io.BytesIO)  # Its value is taken without a copy.

    @classmethod
    def of(cls, data: bytes) -> "Upload":
        return cls(None, len(data), io.BytesIO(data))

    def append(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self._data.write(chunk)

    def take(self) -> bytes:
        """The whole file. The upload lets go of it, so that it is held once."""
        data, self._data = self._data, io.BytesIO()
        return data.getvalue()

    def head(self) -> bytes:
        self._data.seek(0)
        return self._data.read(HEAD_BYTES)


class BodyReader:
    def __init__(self, request: Request, share: Share, settings: Settings) -> None:
        self._request = request
        self._share = share
        self._settings = settings
        self._request_limit = settings.max_request_mib * MIB
        kind, options = parse_options_header(request.headers.get("content-type", ""))
        self._says_json = kind.endswith("json")
        self._boundary = options.get("boundary", "") if kind == "multipart/form-data" else None

    async def whole(self) -> bytes:
        upload = Upload()
        await self._stream(upload.append, self._check_request_bytes)
        return upload.take()

    async def photo(self) -> Upload:
        """The form's field `file`, or else the body itself, whatever its content type."""
        overhead = 0 if self._boundary is None else _FORM_OVERHEAD_BYTES
        overhead += _JSON_OVERHEAD_BYTES if self._says_json else 0

        def check(size: int) -> None:
            check_photo_bytes(size - overhead)
            self._check_request_bytes(size)

        if self._boundary is None:
            upload = Upload()
            await self._stream(upload.append, check)
            return upload
        too_many = InvalidRequest("/predict takes one photo. Send several to /predict/batch.")
        return (await self._form("file", 1, too_many, check))[0]

    async def photos(self) -> list[Upload]:
        most = self._settings.max_batch_photos
        return await self._form("files", most, too_many_photos(most), self._check_request_bytes)

    def _check_request_bytes(self, size: int) -> None:
        if size > self._request_limit:
            raise TooLarge(
                f"The request is over {self._settings.max_request_mib} MiB. "
                "Send fewer or smaller photos."
            )

    async def _form(
        self, name: str, most: int, too_many: RiceleafError, check: Callable[[int], None]
    ) -> list[Upload]:
        uploads: list[Upload] = []
        current: Upload | None = None

        def parse(chunk: bytes) -> None:
            nonlocal current
            for event in parser.parse(chunk):
                if isinstance(event, MultipartSegment):
                    current = Upload(_text(event.filename)) if event.name == name else None
                    uploads.extend([current] if current else [])
                    if len(uploads) > most:
                        raise too_many
                elif event and current and current.size <= MAX_PHOTO_BYTES:
                    current.append(event)

        if self._boundary is not None:
            try:
                with PushMultipartParser(
                    self._boundary,
                    max_segment_count=most + _MOST_OTHER_FIELDS,
                    header_charset="latin-1",  # Never fails, so no file name can fail a photo.
                ) as parser:
                    await self._stream(parse, check)
            except MultipartError as error:
                raise RiceleafError(f"The multipart form is malformed: {error.args[0]}.") from None
        if not uploads:
            raise InvalidRequest(f"No photo was sent. Put it in the multipart field '{name}'.")
        return uploads

    async def _stream(self, consume: Callable[[bytes], None], check: Callable[[int], None]) -> None:
        if self._request.headers.get("content-encoding", "identity") != "identity":
            raise RiceleafError("Compressed requests are not accepted. Send the bytes as they are.")
        declared = int(self._request.headers.get("content-length", 0))
        check(declared)
        admission, seconds, gave_way = self._share.admission, self._settings.upload_seconds, False
        admission.check_photos(1)
        admission.make_room(declared, declared)

        def give_way() -> None:
            nonlocal gave_way
            gave_way = True
            if not deadline.expired():
                deadline.reschedule(0)

        try:
            async with (
                asyncio.timeout(seconds) as deadline,
                aclosing(self._request.stream()) as chunks,
            ):
                while True:
                    with admission.waiting_for_bytes(self._share, give_way):
                        chunk = await anext(chunks, b"")
                    if gave_way:
                        raise TimeoutError
                    if not chunk:
                        return
                    check(self._share.size + len(chunk))
                    self._share.add(size=len(chunk))
                    consume(chunk)
        except TimeoutError:
            if gave_way:
                raise full() from None
            raise UploadTimeout(
                f"The upload took over {seconds:g} seconds. Send a smaller photo, or try again."
            ) from None
        except ClientDisconnect:
            raise ClientGone("The client left during the upload.") from None


def too_many_photos(most: int) -> TooLarge:
    return TooLarge(f"A request takes at most {most} photos. Split it into several.")


def _text(filename: str | None) -> str | None:
    return filename and filename.encode("latin-1", "replace").decode(errors="replace")
