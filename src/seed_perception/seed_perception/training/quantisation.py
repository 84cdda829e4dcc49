"""An exported network's convolutions in 8-bit integers, which a CPU runs twice as fast.

Each tensor gets one step size, and MobileNet has channels thirty times larger than their neighbours, which would leave
the rest a few steps. So channels are first brought to like ranges by factors that cancel between convolutions.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnx import NodeProto, numpy_helper
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from scipy.cluster.hierarchy import DisjointSet

from fruit_core.arrays import Array

Feed = dict[str, Array]
_CHANNELWISE = ("Relu", "Add", "Resize")
_EVENNESS = 0.5
"""At 1 all channels have the same range, and the next convolution's weights bear all the unevenness."""
_LEAST_RANGE = 0.25
"""In medians. A channel that the examples hardly wake may be larger on other images."""


class _Feeds(CalibrationDataReader):
    def __init__(self, feeds: Sequence[Feed]) -> None:
        self._feeds: Iterator[Feed] = iter(feeds)

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def quantise(source: Path, target: Path, examples: Sequence[Feed]) -> None:
    """`examples` are typical inputs, from which ranges are taken."""
    model = onnx.load(source)
    trunk = _trunk(model)
    _equalise(model, trunk, examples)
    # Its advice to preprocess the model goes to the root logger.
    logging.getLogger().addFilter(lambda record: "pre-process" not in record.getMessage())
    quantize_static(
        model,
        target,
        _Feeds(examples),
        per_channel=True,
        activation_type=QuantType.QUInt8,
        op_types_to_quantize=["Conv", *_CHANNELWISE],
        nodes_to_quantize=[node.name for node in trunk],
        extra_options={"CalibMovingAverage": True, "CalibMovingAverageConstant": 0.1},
    )


def _trunk(model: onnx.ModelProto) -> list[NodeProto]:
    """The convolutions and what lies between them, less the last, whose outputs are answers."""
    *convolutions, last = (node for node in model.graph.node if node.op_type == "Conv")
    reached, trunk = {convolutions[0].input[0]}, []
    for node in model.graph.node:
        if node.op_type in ("Conv", *_CHANNELWISE) and node.input[0] in reached and node.name != last.name:
            trunk.append(node)
            reached.add(node.output[0])
    return trunk


def _equalise(model: onnx.ModelProto, trunk: list[NodeProto], examples: Sequence[Feed]) -> None:
    """Even out each tensor's channels without changing what `model` computes."""
    weights = {entry.name: entry for entry in model.graph.initializer}
    # Tensors that are added to each other must share their factors.
    groups = DisjointSet(node.output[0] for node in trunk)
    for node in trunk:
        for name in node.input if node.op_type in _CHANNELWISE else ():
            if name in groups:
                groups.merge(name, node.output[0])
    makers, readers = {node.output[0]: node for node in trunk}, defaultdict(list)
    for node in model.graph.node:
        for name in node.input:
            readers[name].append(node)
    rounded = [name for name in makers if [node.op_type for node in readers[name]] != ["Relu"]]
    ranges = _channel_ranges(model, rounded, examples)

    def scale(name: str, factors: Array) -> None:
        values = numpy_helper.to_array(weights[name])
        factors = factors.reshape(*factors.shape, *[1] * (values.ndim - factors.ndim))
        weights[name].CopyFrom(numpy_helper.from_array((values * factors).astype(np.float32), name))

    for group in groups.subsets():
        after = [node for name in sorted(group) for node in readers[name] if node.output[0] not in group]
        if any(node.op_type != "Conv" for node in after):
            continue
        extent = np.max([ranges[name] for name in group if name in ranges], axis=0) + 1e-3
        factors = np.maximum(extent / np.median(extent), _LEAST_RANGE) ** _EVENNESS
        for node in (makers[name] for name in group if makers[name].op_type == "Conv"):
            for name in node.input[1:]:
                scale(name, 1 / factors)
        for node in after:
            depthwise = weights[node.input[1]].dims[1] == 1
            scale(node.input[1], factors if depthwise else factors[None])


def _channel_ranges(model: onnx.ModelProto, names: list[str], examples: Sequence[Feed]) -> dict[str, Array]:
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    probed.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(probed.SerializeToString(), providers=["CPUExecutionProvider"])
    peaks = [[np.abs(values).max((0, 2, 3)) for values in session.run(names, feed)] for feed in examples]
    return {name: np.max(column, axis=0) for name, column in zip(names, zip(*peaks, strict=True), strict=True)}
