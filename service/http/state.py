"""The running service: what every route shares, and the steps that every prediction takes."""

import asyncio
import hmac
import logging
from collections.abc import Coroutine, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from starlette.requests import Request

from riceleaf.models.errors import NotAPhoto, RiceleafError
from riceleaf.models.memory import return_freed_memory
from riceleaf.models.photo.limits import check_photo_bytes
from riceleaf.service.errors import ClientGone, InternalError, Unauthorized
from riceleaf.service.http.admission import Admission, Share
from riceleaf.service.http.metrics import Metrics
from riceleaf.service.http.uploads import BodyReader, Upload
from riceleaf.service.http.wrappings import is_json, photo_in_json, wrongly_wrapped
from riceleaf.service.inference.catalog import Catalog, Served
from riceleaf.service.inference.engines.base import Model
from riceleaf.service.inference.pipeline import Pipeline, Prediction
from riceleaf.service.settings import MIB, Settings
from riceleaf.service.tally import Tally

logger = logging.getLogger("riceleaf")

_IDLE_CHECK_SECONDS = 2
_SETTLE_SECONDS = 0.1


class Service:
    def __init__(
        self,
        settings: Settings,
        catalog: Served[Any],
        tally: Tally,
        pipeline: Pipeline | None = None,
    ) -> None:
        """Without a `pipeline` to another process, it runs the catalog's engines itself."""
        self.settings = settings
        self.catalog: Served[Model] = catalog
        self.admission = Admission(settings.max_queue_photos, settings.max_queue_mib * MIB, tally)
        self.metrics = Metrics(catalog, tally)
        engine = catalog.engine(None)
        self.pipeline = pipeline or Pipeline(engine.lanes, engine.device, self.metrics.count_batch)
        self._keys = [key.get_secret_value().encode() for key in settings.api_keys]

    @staticmethod
    def of(request: Request) -> "Service":
        service: Service = request.app.state.service
        return service

    @staticmethod
    def authorized(request: Request) -> "Service":
        """The service, if the request holds one of its keys or it has none."""
        service = Service.of(request)
        if service._keys:
            scheme, _, token = request.headers.get("authorization", "").partition(" ")
            bearer = token.strip() if scheme.lower() == "bearer" else ""
            offered = request.headers.get("x-api-key", bearer).encode("latin-1")
            if not sum(hmac.compare_digest(offered, key) for key in service._keys):
                raise Unauthorized(
                    "The API key is missing or wrong. Send it as 'Authorization: Bearer KEY' "
                    "or 'X-API-Key: KEY'."
                )
        return service

    @contextmanager
    def admit(self, request: Request) -> Iterator["Admitted"]:
        with self.admission.share() as share:
            yield Admitted(self, request, share)

    def upkeep(self) -> list[Coroutine[None, None, None]]:
        """What runs for as long as the service does."""
        chores = [self._return_memory_when_idle()]
        if isinstance(self.catalog, Catalog):
            return [*chores, self._follow_models_folder(self.catalog)]
        return [*chores, self._settle_with_other_workers()]

    async def _follow_models_folder(self, catalog: Catalog) -> None:
        while True:
            await asyncio.sleep(self.settings.reload_seconds)
            await asyncio.to_thread(catalog.refresh)

    async def _settle_with_other_workers(self) -> None:
        while True:
            await asyncio.sleep(_SETTLE_SECONDS)
            self.admission.settle_with_others()

    async def _return_memory_when_idle(self) -> None:
        while True:
            await asyncio.sleep(_IDLE_CHECK_SECONDS)
            if not self.admission.tally.total("size"):
                await asyncio.to_thread(return_freed_memory)


class Admitted:
    """A request that holds a share of the queue."""

    def __init__(self, service: Service, request: Request, share: Share) -> None:
        self._service = service
        self._request = request
        self._share = share
        self.body = BodyReader(request, share, service.settings)

    async def photo(self) -> Upload:
        """The request's one photo, from a form, the raw body or JSON."""
        upload = await self.body.photo()
        if upload.filename is not None or not is_json(upload.head()):
            return upload
        work = partial(photo_in_json, upload.take())
        return Upload.of(await self._service.pipeline.unpack(work, upload.size))

    async def predict(
        self, uploads: Sequence[Upload], engine: Model, heatmap: bool, preview: bool = False
    ) -> list[Prediction | RiceleafError]:
        """An answer or an error for each photo, in order. Stops if the client leaves."""
        self._share.add(photos=len(uploads))
        work = asyncio.gather(
            *(self._predict(upload, engine, heatmap, preview) for upload in uploads)
        )
        # With the body read, the only message still to come is the disconnect.
        gone = asyncio.ensure_future(self._request.receive())
        gone.add_done_callback(lambda _: work.cancel())
        try:
            return await work
        except asyncio.CancelledError:
            if gone.done():
                raise ClientGone("The client left before the answer.") from None
            raise
        finally:
            gone.cancel()

    async def _predict(
        self, upload: Upload, engine: Model, heatmap: bool, preview: bool
    ) -> Prediction | RiceleafError:
        head = upload.head()
        try:
            check_photo_bytes(upload.size)
            prediction = await self._service.pipeline.predict(
                upload.take(), engine, heatmap, preview
            )
        except NotAPhoto as error:
            return wrongly_wrapped(head) or NotAPhoto(str(error))
        except RiceleafError as error:
            # A copy has no traceback, which would hold the photo's bytes until a collection.
            return type(error)(str(error))
        except Exception:  # Even a fault of ours must fail only its own photo.
            logger.exception("A photo failed unexpectedly.")
            return InternalError("The service failed on this photo. Its log has the cause.")
        self._service.metrics.count_answer(prediction)
        return prediction
