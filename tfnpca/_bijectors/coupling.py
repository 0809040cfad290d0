"""Coupling layers: part of the input stays, and sets a monotone map of the rest."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfnpca._bijectors.base import Layer, Stack, like, zero_log_det
from tfnpca._bijectors.spline import Monotone

_MAX_PRODUCT = 128  # features; up to here, multiplying by a permutation costs next to nothing


class Coupling(Layer):
    """Couples along the last axis: the features of vectors, or the channels of images.

    Args:
        keep: Which features stay and feed the conditioner.
        conditioner: Maps `[..., kept]` to `[..., transform.size * changed]`, and has `weights`.
        transform: The map of the changed features.
        event_ndims: 1 for vectors, 3 for images.
        compile_transform: Whether to put the transform alone under XLA, for flows that XLA would
            slow down as a whole.
    """

    def __init__(
        self,
        keep: np.ndarray,
        conditioner: Any,
        transform: Monotone,
        *,
        event_ndims: int = 1,
        compile_transform: bool = False,
    ) -> None:
        super().__init__(conditioner.weights, event_ndims=event_ndims)
        self.conditioner = conditioner
        self.transform = transform
        self.sizes = (int(keep.sum()), int((~keep).sum()))
        self.order = np.argsort(~keep, kind="stable")
        self._kernels = _compiled_kernels(transform) if compile_transform else None

    def _split(self, x: tf.Tensor) -> list[tf.Tensor]:
        return tf.split(_permute(x, self.order), self.sizes, axis=-1)

    def _join(self, kept: tf.Tensor, changed: tf.Tensor) -> tf.Tensor:
        return _permute(tf.concat([kept, changed], axis=-1), np.argsort(self.order))

    def _raw(self, kept: tf.Tensor) -> tf.Tensor:
        """The transform's parameters, `[size, positions, changed]`."""
        shape = [-1, self.transform.size, self.sizes[1]]
        return tf.transpose(tf.reshape(self.conditioner(kept), shape), [1, 0, 2])

    def _flat(self, kept: tf.Tensor, changed: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.reshape(changed, [-1]), tf.reshape(self._raw(kept), [self.transform.size, -1])

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        kept, changed = self._split(x)
        kernel = self._kernels[0] if self._kernels else self.transform.normalize
        y, log_det = (_shaped(part, changed) for part in kernel(*self._flat(kept, changed)))
        return self._join(kept, y), tf.reduce_sum(log_det, axis=list(range(1, x.shape.rank)))

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        kept, changed = self._split(z)
        kernel = self._kernels[1] if self._kernels else self.transform.generate
        return self._join(kept, _shaped(kernel(*self._flat(kept, changed)), changed))

    def _through_tfp(self, x: tf.Tensor, method: str) -> tuple[tf.Tensor, tf.Tensor]:
        kept, changed = self._split(self._rows(x))
        flat, raw = self._flat(kept, changed)
        return kept, _shaped(getattr(self.transform.as_bijector(raw), method)(flat), changed)

    def _forward(self, x: tf.Tensor) -> tf.Tensor:
        return _shaped(self._join(*self._through_tfp(x, "inverse")), x)

    def _inverse(self, y: tf.Tensor) -> tf.Tensor:
        return _shaped(self._join(*self._through_tfp(y, "forward")), y)

    def _inverse_log_det_jacobian(self, y: tf.Tensor) -> tf.Tensor:
        _, log_det = self._through_tfp(y, "forward_log_det_jacobian")
        total = tf.reduce_sum(log_det, axis=list(range(1, log_det.shape.rank)))
        return tf.reshape(total, tf.shape(y)[: -self.forward_min_event_ndims])


class DenseCouplings(Stack):
    """Couplings on vectors, computed with the features as the first axis.

    Each of a transform's parameters is then contiguous, and a coupling that keeps what the one
    before it changed moves no data at all. The conditioners need `transposed`.
    """

    def __init__(self, couplings: Sequence[Coupling]) -> None:
        super().__init__(couplings)
        self._couplings = tuple(couplings)

    def _run(self, x: tf.Tensor, *, back: bool) -> tuple[tf.Tensor, tf.Tensor]:
        total, parts, order = zero_log_det(x), [tf.transpose(x)], np.arange(x.shape[1])
        for coupling in self._couplings[::-1] if back else self._couplings:
            kept, changed = _regroup(parts, order, np.split(coupling.order, coupling.sizes[:1]))
            shape = [coupling.transform.size, coupling.sizes[1], tf.shape(x)[0]]
            raw = tf.reshape(coupling.conditioner.transposed(kept), shape)
            if back:
                changed = coupling.transform.generate(changed, raw)
            else:
                changed, log_det = coupling.transform.normalize(changed, raw)
                total += tf.reduce_sum(log_det, axis=0)
            parts, order = [kept, changed], coupling.order
        return _as_rows(tf.concat(parts, axis=0), order), total

    def normalize(self, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        return self._run(x, back=False)

    def generate(self, z: tf.Tensor) -> tf.Tensor:
        return self._run(z, back=True)[0]


def _regroup(
    parts: list[tf.Tensor], order: np.ndarray, groups: list[np.ndarray]
) -> list[tf.Tensor]:
    """The features of each group. `order` names those that `parts` hold between them."""
    sizes = [len(group) for group in groups]
    if sizes == [part.shape[0] for part in parts[::-1]] and np.array_equal(
        np.concatenate(groups[::-1]), order
    ):
        return parts[::-1]
    places = np.argsort(order)[np.concatenate(groups)]
    return tf.split(tf.gather(tf.concat(parts, axis=0), places), sizes)


def _as_rows(columns: tf.Tensor, order: np.ndarray) -> tf.Tensor:
    if len(order) > _MAX_PRODUCT:
        return tf.transpose(tf.gather(columns, np.argsort(order)))
    # XLA would fuse the last spline into a transpose, and then could not vectorise it.
    return tf.matmul(columns, like(np.eye(len(order))[order], columns), transpose_a=True)


def _shaped(value: tf.Tensor, model: tf.Tensor) -> tf.Tensor:
    return tf.ensure_shape(tf.reshape(value, tf.shape(model)), model.shape)


def _permute(x: tf.Tensor, order: np.ndarray) -> tf.Tensor:
    if np.array_equal(order, np.arange(len(order))):
        return x
    return tf.gather(x, order, axis=-1)


@cache  # couplings of one shape then share one compilation
def _compiled_kernels(transform: Monotone) -> tuple[Any, Any]:
    # Plain closures, so that saving a model does not try to save the functions themselves.
    normalize, generate = (
        tf.function(partial(kernel), jit_compile=True, autograph=False)
        for kernel in (transform.normalize, transform.generate)
    )
    return (lambda x, raw: normalize(x, raw)), (lambda y, raw: generate(y, raw))
