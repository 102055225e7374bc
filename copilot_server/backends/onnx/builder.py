"""Writes an ONNX graph node by node, with its large tensors in a file beside it."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

_MICROSOFT = "com.microsoft"
_OPSETS = {"": 21, _MICROSOFT: 1}
_IR_VERSION = 10
_PAGE_BYTES = 4096


class WeightsFile:
    """Holds the file that a graph's large tensors are appended to. A graph itself holds 2 GB at most."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.write_bytes(b"")

    def add(self, array: NDArray[Any]) -> TensorProto:
        with self._path.open("ab") as file:
            file.write(bytes(-file.tell() % _PAGE_BYTES))
            offset = file.tell()
            file.write(np.ascontiguousarray(array).data)
        tensor = TensorProto(name=f"weights at {offset}", dims=array.shape, data_type=type_of(array.dtype))
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": self._path.name, "offset": offset, "length": array.nbytes}.items():
            tensor.external_data.add(key=key, value=str(value))
        return tensor


class Builder:
    """Collects a graph's nodes.

    Values are known by their names. An array or a stored tensor in place of one becomes a constant.
    """

    def __init__(self) -> None:
        self._nodes: list[NodeProto] = []
        self._constants: dict[object, TensorProto] = {}
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def input(self, name: str, dtype: DTypeLike, *shape: int | str) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, type_of(dtype), shape))
        return name

    def output(self, name: str, dtype: DTypeLike) -> str:
        self._outputs.append(helper.make_tensor_value_info(name, type_of(dtype), None))
        return name

    def fresh_name(self, role: str = "") -> str:
        """Returns a name for an output of the next node."""
        return f"{role}{len(self._nodes)}"

    def op(self, kind: str, *inputs: object, outputs: list[str] | None = None, **attributes: Any) -> str:
        """Adds a node and returns its first output. A `kind` that starts with `ms.` is one of Microsoft's own."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        outputs = outputs or [self.fresh_name()]
        domain = _MICROSOFT if kind.startswith("ms.") else ""
        self._nodes.append(helper.make_node(kind.removeprefix("ms."), names, outputs, domain=domain, **attributes))
        return outputs[0]

    def graph(self) -> GraphProto:
        return helper.make_graph(self._nodes, "graph", self._inputs, self._outputs, list(self._constants.values()))

    def serialised(self) -> bytes:
        opsets = [helper.make_opsetid(domain, version) for domain, version in _OPSETS.items()]
        return bytes(helper.make_model(self.graph(), opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString())

    def _constant(self, value: object) -> str:
        if isinstance(value, TensorProto):
            return self._constants.setdefault(value.name, value).name
        array = np.asarray(value)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant {len(self._constants)}")
        return self._constants[key].name


def type_of(dtype: DTypeLike) -> int:
    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
