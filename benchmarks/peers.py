"""One general server: python -m benchmarks.peers SERVER RUNTIME MODEL ONNX WORKERS --port N"""

import json
import os
import sys
from pathlib import Path
from typing import Any

from benchmarks.peer_models import Input, PeerModel, decode
from riceleaf.models.cores import usable_cores
from riceleaf.service.answers import Verdict

# Workers are spawned, and import this module again with the same arguments.
SERVER, RUNTIME, MODEL, ONNX, _workers, _, _port = sys.argv[1:]
WORKERS, PORT = int(_workers), int(_port)
BATCH, WAIT_MS = 32 if RUNTIME == "cuda" else 4, 1


def load_model() -> PeerModel:
    return PeerModel(MODEL, RUNTIME, usable_cores() // WORKERS, Path(ONNX))


if SERVER == "fastapi":
    import uvicorn
    from fastapi import FastAPI, UploadFile

    app, model = FastAPI(), load_model()

    @app.get("/health")
    def health() -> str:
        return "ok"

    @app.post("/predict")
    def predict(file: UploadFile) -> Verdict:
        return model.answer([decode(RUNTIME, file.file.read())])[0]

    def serve() -> None:
        uvicorn.run(app, port=PORT, access_log=False)

elif SERVER == "litserve":
    import litserve
    from fastapi import Request

    class Api(litserve.LitAPI):  # type: ignore[misc]
        def setup(self, device: str) -> None:
            self.model = load_model()

        def decode_request(self, request: Request) -> Input:
            return decode(RUNTIME, request["file"].file.read())  # It is the form by now.

        def batch(self, inputs: list[Input]) -> list[Input]:
            return inputs

        def predict(self, photos: list[Input]) -> list[Verdict]:
            return self.model.answer(photos)

    def serve() -> None:
        api = Api(max_batch_size=BATCH, batch_timeout=WAIT_MS / 1000)
        server = litserve.LitServer(
            api, accelerator="cpu", workers_per_device=WORKERS, timeout=False, fast_queue=True
        )
        server.run(host="127.0.0.1", port=PORT, log_level="warning", generate_client_file=False)

else:
    os.environ.update(MOSEC_ADDRESS="127.0.0.1", MOSEC_TIMEOUT="60000", MOSEC_LOG_LEVEL="error")
    import mosec

    class Decoder(mosec.Worker):  # type: ignore[misc]
        def deserialize(self, data: bytes) -> Input:
            return decode(RUNTIME, data)

        def forward(self, photo: Any) -> Any:
            return photo

    class Worker(Decoder):
        def __init__(self) -> None:
            super().__init__()
            self.model = load_model()

        def forward(self, photos: list[Input]) -> list[Verdict]:
            return self.model.answer(photos)

        def serialize(self, answer: Verdict) -> bytes:
            return json.dumps(answer).encode()

    def serve() -> None:
        server = mosec.Server()
        if SERVER == "mosec-staged":
            server.append_worker(Decoder, num=max(1, usable_cores() - WORKERS), route="/predict")
        server.append_worker(
            Worker, num=WORKERS, max_batch_size=BATCH, max_wait_time=WAIT_MS, route="/predict"
        )
        server.run()


if __name__ == "__main__":
    serve()
