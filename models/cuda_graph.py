"""GPU work as one CUDA graph. At these sizes, launching each kernel costs more than running it."""

from collections.abc import Callable
from typing import Any

import torch


def captured[Result](
    work: Callable[[], Result], stream: torch.cuda.Stream, pool: Any = None
) -> Callable[[], Result]:
    """Does `work` again at each call, on the same tensors and into the same result.

    Graphs that are captured on one `stream` share its workspaces, so they must not run together.
    """
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        work()  # cuDNN and cuBLAS must set themselves up before the capture.
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
        result = work()

    def replay() -> Result:
        graph.replay()
        return result

    return replay
