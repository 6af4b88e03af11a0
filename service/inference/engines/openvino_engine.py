"""The CPU engine. It needs no torch."""

import queue
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from riceleaf.models.bundle import Bundle
from riceleaf.models.photo.decoding import Pixels
from riceleaf.models.quiet_openvino import core, openvino
from riceleaf.models.scores import Scores, split_scores
from riceleaf.service.inference.engines import int8

# One photo stops getting faster at about this many threads.
MOST_THREADS_FOR_ONE_PHOTO = 8
# A smaller network is slower on several threads than on one.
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
        self._small = bundle.card.parameters < SMALL_NETWORK_PARAMETERS
        # Larger ones take more memory, and gain little.
        self.batch_sizes: tuple[int, ...] = (1, 2, 4) if self._small else (1, 2)
        self._threads_for_one_photo = 1 if self._small else min(cores, MOST_THREADS_FOR_ONE_PHOTO)
        # The device's own default is bf16 only where the processor computes it natively.
        native = core.get_property("CPU", "INFERENCE_PRECISION_HINT") == openvino.Type.bf16
        self._floats = self.precision = "bf16" if native and not full_precision else "fp32"
        self._graph = core.read_model(*bundle.read_graph())
        if int8.fit_to_processor(self._graph, full_precision):
            self.precision = "int8"
        self._idle_requests: dict[tuple[int, int], queue.SimpleQueue[Any]] = {}
        self._compiling: dict[tuple[int, int], threading.Lock] = {}

    def take(self, waiting: int) -> int:
        return max(size for size in self.batch_sizes if size <= waiting)

    def run(self, photos: Sequence[Pixels], alone: bool) -> list[Scores]:
        threads = self._threads_for_one_photo if alone else 1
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
            with self._compiling.setdefault(key, threading.Lock()):
                if key not in self._idle_requests:
                    self._idle_requests[key] = self._compile(batch_size, threads)
        return self._idle_requests[key]

    def _compile(self, batch_size: int, threads: int) -> queue.SimpleQueue[Any]:
        side = self.bundle.card.side
        lanes = self.lanes if threads == 1 else 1
        # Streams share one copy of the weights, but run on threads of their own. That hand-off
        # costs a small network a tenth of its time, so there each lane gets a copy instead.
        copies, streams = (lanes, 1) if self._small else (1, lanes)
        settings = {
            "INFERENCE_PRECISION_HINT": "bf16" if self._floats == "bf16" else "f32",
            "NUM_STREAMS": streams,
            "INFERENCE_NUM_THREADS": streams * threads,
            "ENABLE_HYPER_THREADING": threads == 1,
            "ENABLE_CPU_PINNING": False,  # The cores are shared with decoding and other models.
            "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,  # Or fp32 would round activations by itself.
            "SNIPPETS_MODE": "DISABLE",  # Its generated kernels take 20 MB a stream, and gain 1%.
        }
        requests: queue.SimpleQueue[Any] = queue.SimpleQueue()

        def add_copy(graph: Any) -> None:
            graph.reshape([batch_size, side, side, 3])
            compiled = core.compile_model(graph, "CPU", settings)
            for _ in range(streams):
                requests.put(compiled.create_infer_request())

        with ThreadPoolExecutor(copies) as compilers:
            list(compilers.map(add_copy, [self._graph.clone() for _ in range(copies)]))
        return requests
