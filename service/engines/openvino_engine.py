"""The CPU engine. It needs no torch."""

import queue
import threading
from collections.abc import Sequence
from typing import Any

from models.bundle import Bundle
from models.photo import Pixels
from models.quiet_openvino import openvino
from models.scores import Scores, split_scores

# One photo stops getting faster at about this many threads.
MOST_THREADS_FOR_ONE_PHOTO = 8
SMALL_NETWORK_PARAMETERS = 3_000_000


class OpenVinoEngine:
    """Runs a lone photo on all cores for latency, and a batch on each core for throughput.

    Each shape is compiled apart, on first use: a graph of fixed shape is faster than a dynamic one.
    """

    name = "openvino"
    device = "cpu"

    def __init__(self, bundle: Bundle, cores: int, full_precision: bool) -> None:
        self.bundle = bundle
        self.lanes = cores
        # A large network is all convolution: past two photos, batches and fused element-wise
        # kernels cost it memory and gain no time.
        self._small = bundle.card.parameters < SMALL_NETWORK_PARAMETERS
        self.batch_sizes: tuple[int, ...] = (1, 4) if self._small else (1, 2)
        self._core = openvino.Core()
        # The device's own default is bf16 only where the processor computes it natively.
        native = self._core.get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16
        self.precision = "bf16" if native and not full_precision else "fp32"
        self._graph = self._core.read_model(*bundle.read_graph())
        self._idle_requests: dict[tuple[int, int], queue.SimpleQueue[Any]] = {}
        self._compiling = threading.Lock()

    def take(self, waiting: int) -> int:
        return max(size for size in self.batch_sizes if size <= waiting)

    def run(self, photos: Sequence[Pixels], alone: bool) -> list[Scores]:
        threads = min(self.lanes, MOST_THREADS_FOR_ONE_PHOTO) if alone else 1
        idle = self._requests(len(photos), threads)
        request = idle.get()
        try:
            batch = request.get_input_tensor().data
            for index, pixels in enumerate(photos):
                batch[index] = pixels
            request.infer(share_outputs=True)
            return split_scores(*(tensor.data.copy() for tensor in request.output_tensors))
        finally:
            idle.put(request)

    def _requests(self, batch_size: int, threads: int) -> queue.SimpleQueue[Any]:
        key = (batch_size, threads)
        if key not in self._idle_requests:
            with self._compiling:
                if key not in self._idle_requests:
                    self._idle_requests[key] = self._compile(batch_size, threads)
        return self._idle_requests[key]

    def _compile(self, batch_size: int, threads: int) -> queue.SimpleQueue[Any]:
        side = self.bundle.card.side
        streams = self.lanes if threads == 1 else 1
        graph = self._graph.clone()
        graph.reshape([batch_size, side, side, 3])
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if self.precision == "bf16" else "f32",
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": streams * threads,
            "ENABLE_HYPER_THREADING": threads == 1,
            "ENABLE_CPU_PINNING": False,  # The cores are shared with decoding and other models.
            "SNIPPETS_MODE": "ENABLE" if self._small else "DISABLE",
        }
        compiled = self._core.compile_model(graph, "CPU", settings)
        requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(streams):
            requests.put(compiled.create_infer_request())
        return requests
