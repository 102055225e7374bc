"""Prepares a model: every matrix in the fastest form, and then a finer one for as few as keep the model accurate."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike
from onnx import TensorProto
from threadpoolctl import threadpool_limits

from copilot_server.backends.onnx import accuracy, reference
from copilot_server.backends.onnx.builder import WeightsFile
from copilot_server.backends.onnx.forms import Blocks, Exact, MatrixForm, Rotated
from copilot_server.backends.onnx.graph import decoder_graph
from copilot_server.backends.onnx.network import Floats, Matrix, Network
from copilot_server.backends.onnx.prepared import GRAPH_FILE, MAX_DIVERGENCE, WEIGHTS_FILE, Report
from copilot_server.errors import UserError
from copilot_server.models.description import ModelDescription
from copilot_server.models.files import require_space
from copilot_server.progress import Progress

# The most error that a matrix's form may have. Each is tried until the whole model is accurate enough.
_TOLERANCES = (0.4, 0.2, 0.1, 0.07, 0.05, 0.04, 0.03, 0.02, 0.015, 0.01, 0.005, 0)
_BLOCKS, _EXACT = Blocks(), Exact()
_COMPARED_ROWS = 256  # of each matrix, to rank them by their errors
_MAX_GROWTH, _NEGLIGIBLE_BYTES = 2, 2**28  # how much larger the finer forms may make the weights


@dataclass(frozen=True)
class _Plan:
    forms: dict[Matrix, MatrixForm]
    cache_type: DTypeLike = np.float16

    @property
    def size(self) -> int:
        return int(sum(matrix.rows * matrix.columns * form.bytes_a_weight for matrix, form in self.forms.items()))


class Preparation:
    def __init__(
        self, model: ModelDescription, network: Network, folder: Path, pairs_overflow: bool, progress: Progress
    ) -> None:
        self._model, self._network, self._folder, self._progress = model, network, folder, progress
        self._pairs_overflow = pairs_overflow
        self._least_bytes = sum(matrix.rows * matrix.columns for matrix in network.matrices)
        self._weights = WeightsFile(folder / WEIGHTS_FILE)
        self._stored: dict[tuple[Matrix, MatrixForm], list[TensorProto]] = {}
        self._errors: dict[Matrix, dict[MatrixForm, float]] = {}  # the fastest form first

    def run(self, threads: int) -> Report:
        name = self._model.name
        self._progress.update(f"Preparing {name}", 0)
        require_space(self._folder, self._least_bytes, f"preparing {name}")
        tokens = accuracy.sample_tokens(self._model.path)
        # More threads gain little on blocks of this size, and stall each other when anything else runs.
        with np.errstate(all="ignore"), threadpool_limits(1, "blas"):
            exact = reference.forward(self._network, tokens, self._survey)
        if not np.isfinite(exact.sum()):
            raise UserError(f"{name} has weights that are not numbers; download it again")

        def divergence_of(plan: _Plan) -> float:
            self._progress.update(f"Checking the accuracy of {name}")
            return accuracy.divergence(self._write(plan), self._network, tokens, exact, threads)

        plan = self._plan_within(math.inf)
        divergence = divergence_of(plan)
        if divergence > MAX_DIVERGENCE:  # attention in 16 bits can overflow, which no form of a matrix would mend
            wide = replace(plan, cache_type=np.float32)
            if (better := divergence_of(wide)) < min(divergence - MAX_DIVERGENCE / 2, 0.9 * divergence):
                plan, divergence = wide, better
        for finer in self._finer_plans(plan):
            if divergence <= MAX_DIVERGENCE:
                break
            plan, divergence = finer, divergence_of(finer)
        if math.isinf(divergence):
            raise UserError(f"{name} gives results that are not numbers on ONNX Runtime; use --backend llamacpp")
        self._write(plan)
        return Report(divergence, dict(Counter(form.name for form in plan.forms.values())), plan.size)

    def _survey(self, x: Floats, matrix: Matrix) -> Floats:
        """Returns the exact product. While its input is at hand, store the fastest form and try the others."""
        stride, product = max(1, matrix.rows // _COMPARED_ROWS), np.empty((len(x), matrix.rows), np.float32)
        column_squares, compared = np.zeros(matrix.columns, np.float32), []
        for rows, weights in matrix.blocks():
            product[:, rows] = x @ weights.T
            sizes = np.abs(product[:, rows]).mean(0)  # each row gets a scale of its own, so each counts alike
            column_squares += (1 / (np.square(sizes) + 1e-12)) @ np.square(weights)
            compared.append(weights[::stride].copy())
        fastest = Rotated(x, column_squares, self._pairs_overflow)
        self._store(matrix, fastest)
        weights = np.concatenate(compared)
        exact = x @ weights.T
        forms: list[MatrixForm] = [fastest, _BLOCKS]
        self._errors[matrix] = {
            form: accuracy.relative_error(form.simulate(x, weights), exact) for form in forms if form.suits(matrix)
        }
        done = sum(each.rows * each.columns for each in self._errors)
        self._progress.update(f"Preparing {self._model.name}", done / self._least_bytes)
        return product

    def _plan_within(self, tolerance: float) -> _Plan:
        return _Plan(
            {
                matrix: next((form for form, error in errors.items() if error <= tolerance), _EXACT)
                for matrix, errors in self._errors.items()
            }
        )

    def _finer_plans(self, plan: _Plan) -> Iterator[_Plan]:
        for tolerance in _TOLERANCES:
            if (forms := self._plan_within(tolerance).forms) != plan.forms:
                plan = replace(plan, forms=forms)
                if plan.size > _MAX_GROWTH * self._least_bytes + _NEGLIGIBLE_BYTES:
                    return
                yield plan

    def _write(self, plan: _Plan) -> Path:
        for matrix, form in plan.forms.items():
            if (matrix, form) not in self._stored:
                self._store(matrix, form)
        stored = {matrix: (form, self._stored[matrix, form]) for matrix, form in plan.forms.items()}
        graph = self._folder / GRAPH_FILE
        graph.write_bytes(decoder_graph(self._network, stored, plan.cache_type))
        return graph

    def _store(self, matrix: Matrix, form: MatrixForm) -> None:
        encoded = [form.encode(weights) for _, weights in matrix.blocks()]
        arrays = (np.concatenate(parts, form.axis) for parts in zip(*encoded, strict=True))
        self._stored[matrix, form] = [self._weights.add(array) for array in arrays]
