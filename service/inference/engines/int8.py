"""Fits a graph's int8 layers to the processor, or turns them into floats."""

from functools import cache
from typing import Any

import numpy as np

from riceleaf.models.quiet_openvino import core, openvino

ops = openvino.opset13

_ROUNDINGS_IN_A_BLOCK = 4


def fit_to_processor(graph: Any, full_precision: bool) -> bool:
    """Returns whether any of the graph runs in int8."""
    # Each of these turns an activation into 8-bit integers.
    nodes = [node for node in graph.get_ordered_ops() if node.get_type_name() == "FakeQuantize"]
    if full_precision or not nodes or not processor_is_x86():
        _remove_roundings(nodes)
        return False
    if not processor_has_vnni():
        _fit_to_16_bit_sums(nodes)
    return True


def _remove_roundings(nodes: list[Any]) -> None:
    for node in nodes:
        source, lowest = node.input_value(0), node.input_value(1).get_node().get_data()
        # One that starts at zero does a ReLU's work too.
        node.output(0).replace(source if lowest.any() else ops.relu(source).output(0))


def _fit_to_16_bit_sums(nodes: list[Any]) -> None:
    """Without VNNI, products are summed in pairs and cut off at 16 bits.

    Most inputs stay far inside their range. The layers whose inputs do not are left in floats.
    """
    if _reader(nodes[0]).get_type_name() != "MatMul":
        _remove_roundings(nodes[:1])  # A DenseNet's first layer reads the pixels themselves.
        return
    for place, node in enumerate(nodes):
        outputs, inputs = _reader(node).input_value(1).shape
        # The square ones read attention's output. The first block makes 40% of rounding's noise.
        if outputs == inputs or place < _ROUNDINGS_IN_A_BLOCK:
            _remove_roundings([node])
        else:
            _as_convolution(node)


def _as_convolution(rounding: Any) -> None:
    """Without VNNI, OpenVINO's int8 is fast only in convolutions, and on unsigned inputs."""
    linear = _reader(rounding)
    levels, scales = (_constant(each) for each in linear.input_value(1).get_node().input_values())
    scales = scales.astype(np.float32)
    unsigned = _to_unsigned(rounding.input_value(0), lowest=-128)
    sums = _convolution(ops.transpose(ops.unsqueeze(unsigned, 2), [0, 3, 1, 2]), levels, scales)
    excess = 128 * levels.sum(1, np.float32, keepdims=True) * scales
    by_token = ops.transpose(ops.add(sums, -excess[..., None]), [0, 2, 3, 1])
    linear.output(0).replace(ops.squeeze(by_token, 2).output(0))


def _to_unsigned(inputs: Any, lowest: int) -> Any:
    return ops.fake_quantize(inputs, *np.array([lowest, lowest + 255, 0, 255], np.float32), 256)


def _convolution(inputs: Any, levels: Any, scales: Any) -> Any:
    """A 1x1 convolution whose weights are `levels` times `scales`."""
    widened = ops.convert(ops.constant(levels[..., None, None]), np.float32)
    weights = ops.multiply(widened, scales[..., None, None])
    return ops.convolution(inputs, weights, [1, 1], [0, 0], [0, 0], [1, 1])


def _reader(node: Any) -> Any:
    (reading,) = node.output(0).get_target_inputs()
    return reading.get_node()


def _constant(output: Any) -> Any:
    """As it is stored, which may be narrower than it is used."""
    node = output.get_node()
    return _constant(node.input_value(0)) if node.get_type_name() == "Convert" else node.get_data()


def processor_is_x86() -> bool:
    return bool(core.get_property("CPU", "DEVICE_ARCHITECTURE") == "intel64")


@cache
def processor_has_vnni() -> bool:
    """OpenVINO does not say, so this looks whether the largest products sum rightly."""
    pixels, scale = np.full((1, 64, 4, 4), 255, np.float32), np.full((1, 1), 0.5, np.float32)
    inputs = ops.parameter(list(pixels.shape), np.float32)
    sums = _convolution(_to_unsigned(inputs, lowest=0), np.full((16, 64), 127, np.int8), scale)
    settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = core.compile_model(openvino.Model([sums], [inputs]), "CPU", settings)
    return bool((compiled(pixels)[0] == 64 * 127 * 255 * scale).all())
