"""The graph that the CPU engine runs."""

import gzip
import json
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import torch
from torch.export import Dim

from riceleaf.models.bundle import GRAPH, GRAPH_WEIGHTS
from riceleaf.models.errors import RiceleafError
from riceleaf.models.networks.dense import Network
from riceleaf.models.quiet_openvino import openvino
from riceleaf.models.scores import Floats

_ALIGNMENT = 64
_WIDENED = "/widened"


def traced(network: Network, side: int) -> Any:
    example = torch.zeros(2, side, side, 3, dtype=torch.uint8)
    with torch.no_grad():
        program = torch.export.export(network, (example,), dynamic_shapes=[{0: Dim.DYNAMIC}])
    graph = openvino.convert_model(
        program,
        input=[([-1, side, side, 3], openvino.Type.u8)],
        extension=openvino.frontend.ConversionExtension("riceleaf.to_8_bits.default", _rounding),
    )
    for output, name in zip(graph.outputs, ("logits", "features", "maps"), strict=True):
        output.get_tensor().set_names({name})
    return graph


def _rounding(to_8_bits: Any) -> list[Any]:
    lowest = int(to_8_bits.get_values_from_const_input(1))
    low, high = np.array([lowest, lowest + 255], np.float32)
    node = openvino.opset13.fake_quantize(to_8_bits.get_input(0), low, high, low, high, 256)
    return [node.output(0)]


def replace_constants(graph: Any, old: Floats, new: Floats) -> None:
    """Swaps a classifier's tensor wherever it stands, and leaves any int8 layers as they are."""
    for node in graph.get_ops():
        if node.get_type_name() != "Constant" or np.prod(node.shape) != old.size:
            continue
        values = node.get_data()
        if values.squeeze().shape == old.shape and np.allclose(values.squeeze(), old, 1e-3, 1e-6):
            shape = list(values.shape)
            shape[shape.index(len(old))] = len(new)
            constant = openvino.opset13.constant(new.astype(values.dtype).reshape(shape))
            node.output(0).replace(constant.output(0))


def graph_files(graph: Any, weights: bytes) -> dict[str, bytes]:
    """A tensor that is in the bundle's `weights` is not stored again: the graph points there."""
    _narrow_exact_constants(graph)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "graph.xml"
        try:
            openvino.save_model(graph, path, compress_to_fp16=False)
        except RuntimeError as error:
            raise RiceleafError(
                f"The graph cannot be written in {folder}. Is that disk full?"
            ) from error
        layers, constants = ElementTree.parse(path), path.with_suffix(".bin").read_bytes()
    for layer in layers.iterfind(".//layer[@type='Convert']"):
        if layer.attrib["name"].endswith(_WIDENED) and layer.find("rt_info") is None:
            # Marked so, the weights stay in fp16 until a kernel needs them.
            marks = ElementTree.SubElement(layer, "rt_info")
            ElementTree.SubElement(marks, "attribute", name="decompression", version="0")
    shared, own = _offsets(weights), bytearray()
    placed: dict[bytes, int] = {}
    pointing = []
    for data in layers.iterfind(".//layer[@type='Const']/data"):
        start = int(data.attrib["offset"])
        value = constants[start : start + int(data.attrib["size"])]
        if value in shared:
            pointing.append((data, shared[value]))
            continue
        if value not in placed:
            placed[value] = len(own)
            own += value + bytes(-len(value) % _ALIGNMENT)
        data.set("offset", str(placed[value]))
    for data, offset in pointing:
        data.set("offset", str(len(own) + offset))
    text = ElementTree.tostring(layers.getroot())
    return {GRAPH: gzip.compress(text, mtime=0), GRAPH_WEIGHTS: bytes(own)}


def _narrow_exact_constants(graph: Any) -> None:
    """OpenVINO's own compression would also round batch norms and int8 steps, and move answers."""
    for node in graph.get_ordered_ops():
        if node.get_type_name() == "Constant" and node.get_element_type() == openvino.Type.f32:
            values = node.get_data()
            with np.errstate(over="ignore"):
                narrow = values.astype(np.float16)
            if values.size > _ALIGNMENT and np.array_equal(narrow, values):
                widened = openvino.opset13.convert(openvino.opset13.constant(narrow), np.float32)
                name = node.get_friendly_name()
                node.output(0).replace(widened.output(0))
                widened.set_friendly_name(name + _WIDENED)


def _offsets(weights: bytes) -> dict[bytes, int]:
    """Where each tensor's bytes start in a safetensors file."""
    start = 8 + int.from_bytes(weights[:8], "little")
    spans = [entry["data_offsets"] for entry in json.loads(weights[8:start]).values()]
    return {weights[start + first : start + last]: start + first for first, last in spans}
