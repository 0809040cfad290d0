"""PyTorch's contenders: nflows, zuko and torchdiffeq, each through its public classes."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf
import torch
import torchdiffeq
import zuko
from nflows import distributions, flows, transforms
from nflows.nn.nets import ConvResidualNet
from torch import Tensor, nn

from benchmarks.printing import paragraph
from benchmarks.suites.speed.ours import TrainedFfjord, trained_ffjord
from benchmarks.suites.speed.shared import (
    BINS,
    COUPLINGS,
    FEATURES,
    HIDDEN,
    IMAGE_BATCH,
    IMAGE_SHAPE,
    LEARNING_RATE,
    SERVING_BATCH,
    SPLINE_BOUND,
    TABULAR_BATCH,
    Contender,
    Contenders,
)
from tfnpca._components.flows.paper import BUDGETS, LEVELS
from tfnpca._core.specs import mapped
from tfnpca._core.tensorflow_arrays import TensorFlow
from tfnpca._layers.multiscale import level_shapes

_IMAGE_BINS = 4
_EXACT_STEPS = 192  # of RK4, for the solution that the solvers' errors are measured from
_TOLERANCES = [10 ** (-i / 2) for i in range(2, 16)]  # for zuko's solver, from the loosest

LogProb = Callable[[Tensor], Tensor]


def _count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _training_step(
    module: nn.Module, log_prob: LogProb, x: Tensor, learning_rate: float = LEARNING_RATE
) -> Contender:
    optimizer = torch.optim.Adam(module.parameters(), learning_rate, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = -log_prob(x).mean()
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return Contender(step, _count_parameters(module))


def _with_compiled(log_probs: dict[str, LogProb]) -> dict[str, LogProb]:
    compiled = {f"{name} (torch.compile)": torch.compile(f) for name, f in log_probs.items()}
    return log_probs | compiled


def _spline_coupling(
    mask: Tensor, conditioner: Callable[[int, int], nn.Module], bins: int
) -> transforms.Transform:
    return transforms.PiecewiseRationalQuadraticCouplingTransform(
        mask.int(), conditioner, num_bins=bins, tails="linear", tail_bound=SPLINE_BOUND
    )


# The flow of a table


class _TabularFlow(NamedTuple):
    module: nn.Module
    log_prob: LogProb
    encode: Callable[[Tensor], Tensor]
    sample: Callable[[int], Tensor]

    def compiled(self) -> "_TabularFlow":
        return self._replace(
            log_prob=torch.compile(self.log_prob),
            encode=torch.compile(self.encode),
            sample=torch.compile(self.sample),
        )


class _Conditioner(nn.Sequential):
    """As nflows wants one: it has `hidden_features`, and takes a context."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(
            nn.Linear(inputs, HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, HIDDEN),
            nn.SiLU(),
            nn.Linear(HIDDEN, outputs),
        )
        self.hidden_features = HIDDEN

    def forward(self, x: Tensor, context: Tensor | None = None) -> Tensor:
        return super().forward(x)


def tabular_step(compiled: bool) -> Contenders:
    x = torch.randn(TABULAR_BATCH, FEATURES)
    peers = _tabular_flows(compiled)
    return {name: _training_step(flow.module, flow.log_prob, x) for name, flow in peers.items()}


def encode(rows: int, compiled: bool) -> Contenders:
    x = torch.randn(rows, FEATURES)
    peers = _tabular_flows(compiled)
    return {name: _serving(flow.module, partial(flow.encode, x)) for name, flow in peers.items()}


def sample(compiled: bool) -> Contenders:
    return {
        name: _serving(flow.module, partial(flow.sample, SERVING_BATCH))
        for name, flow in _tabular_flows(compiled).items()
    }


def _serving(module: nn.Module, function: Callable[[], Tensor]) -> Contender:
    @torch.no_grad()
    def call() -> object:
        return function().numpy()

    return Contender(call, _count_parameters(module))


def _tabular_flows(compiled: bool) -> dict[str, _TabularFlow]:
    masks = [torch.arange(FEATURES) % 2 == i % 2 for i in range(COUPLINGS)]
    peers = {"nflows": _nflows_flow(masks), "zuko": _zuko_flow(masks)}
    torch.compiler.reset()
    if compiled:
        peers |= {f"{name} (torch.compile)": flow.compiled() for name, flow in peers.items()}
    return peers


def _nflows_flow(masks: list[Tensor]) -> _TabularFlow:
    couplings = [_spline_coupling(mask, _Conditioner, BINS) for mask in masks]
    base = distributions.StandardNormal([FEATURES])
    flow = flows.Flow(transforms.CompositeTransform(couplings), base)
    return _TabularFlow(flow, flow.log_prob, flow.transform_to_noise, flow.sample)


def _zuko_flow(masks: list[Tensor]) -> _TabularFlow:
    couplings = [
        zuko.flows.GeneralCouplingTransform(
            FEATURES,
            mask=mask,
            univariate=zuko.transforms.MonotonicRQSTransform,
            shapes=[(BINS,), (BINS,), (BINS - 1,)],
            hidden_features=(HIDDEN, HIDDEN),
            activation=nn.SiLU,
        )
        for mask in masks
    ]
    base = zuko.lazy.UnconditionalDistribution(
        zuko.distributions.DiagNormal, torch.zeros(FEATURES), torch.ones(FEATURES), buffer=True
    )
    flow = zuko.lazy.Flow(couplings, base)
    return _TabularFlow(
        flow,
        log_prob=lambda x: flow().log_prob(x),
        encode=lambda x: flow().transform(x),
        sample=lambda count: flow().sample((count,)),
    )


# The paper's flow of images


def image_step(compiled: bool) -> Contenders:
    levels = transforms.MultiscaleCompositeTransform(LEVELS)
    for height, width, channels in level_shapes(IMAGE_SHAPE, LEVELS):
        levels.add_transform(_image_level(channels), (channels, height, width))
    flow = flows.Flow(levels, distributions.StandardNormal([math.prod(IMAGE_SHAPE)]))

    height, width, channels = IMAGE_SHAPE
    x = torch.randn(IMAGE_BATCH, channels, height, width)
    log_probs = {"nflows": flow.log_prob}
    if compiled:
        log_probs = _with_compiled(log_probs)
    return {name: _training_step(flow, log_prob, x) for name, log_prob in log_probs.items()}


def _image_level(channels: int) -> transforms.Transform:
    paper = BUDGETS["paper"]
    conditioner = partial(ConvResidualNet, hidden_channels=paper.hidden, num_blocks=paper.blocks)
    mask = torch.arange(channels) >= channels // 2
    layers = [transforms.SqueezeTransform()]
    for _ in range(paper.couplings):
        layers.append(transforms.ActNorm(channels))
        layers.append(_one_by_one_convolution(channels))
        layers.append(_spline_coupling(mask, conditioner, _IMAGE_BINS))
    layers.append(_one_by_one_convolution(channels))
    return transforms.CompositeTransform(layers)


def _one_by_one_convolution(channels: int) -> transforms.Transform:
    """Without a trained bias. Ours has none, since ActNorm's shift is next to it."""
    convolution = transforms.OneByOneConvolution(channels)
    bias = convolution.bias.detach()
    del convolution.bias
    convolution.register_buffer("bias", bias)
    return convolution


# FFJORD


class _Field(nn.Module):
    """Our trained velocity field, from the data at time 0 to the latent space at time 1."""

    def __init__(self, trained: TrainedFfjord) -> None:
        super().__init__()
        self.input_scale = trained.layer.input_scale
        self.weights = nn.ParameterList(map(torch.tensor, trained.weights.values()))

    def derivative(self, time: Tensor, state: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
        """Of a point and its log-determinant, with the same closed form for the trace as ours."""
        w1, b1, w2, b2, w3, b3 = self.weights
        first = torch.tanh(self.input_scale * state[0] @ w1[:-1] + (time * w1[-1] + b1))
        second = torch.tanh(first @ w2 + b2)
        velocity = (second @ w3 + b3) / self.input_scale
        paths = w2 * (w3 @ w1[:-1]).T
        trace = (((1 - first**2) @ paths) * (1 - second**2)).sum(1)
        return -velocity, -trace

    def log_prob_by_torchdiffeq(self, x: Tensor, steps: int) -> Tensor:
        z, log_det = torchdiffeq.odeint(
            self.derivative,
            y0=(x, torch.zeros(len(x))),
            t=torch.tensor([0.0, 1.0]),
            method="rk4",
            options={"step_size": 1 / steps},
        )
        return _log_density(z[-1], log_det[-1])

    def log_prob_by_zuko(self, x: Tensor, tolerance: float) -> Tensor:
        z, log_det = zuko.utils.odeint(
            lambda time, *state: self.derivative(time, state),
            (x, torch.zeros(len(x))),
            t0=0.0,
            t1=1.0,
            phi=tuple(self.parameters()),
            atol=tolerance,
            rtol=tolerance,
        )
        return _log_density(z, log_det)


def ffjord_step(compiled: bool) -> Contenders:
    """torchdiffeq takes our RK4 steps. zuko adapts, at the loosest tolerance as accurate."""
    trained = trained_ffjord()
    field = _Field(trained)
    x = torch.tensor(trained.batch)
    exact = field.log_prob_by_torchdiffeq(x, _EXACT_STEPS).detach()

    def solver_error(log_probs: Tensor) -> float:
        return float((log_probs.detach() - exact).abs().mean())

    our_error = solver_error(_our_log_probs(trained))
    for tolerance in _TOLERANCES:
        if solver_error(field.log_prob_by_zuko(x, tolerance)) <= our_error:
            break

    log_probs: dict[str, LogProb] = {
        "torchdiffeq": partial(field.log_prob_by_torchdiffeq, steps=trained.layer.training_steps),
        "zuko": partial(field.log_prob_by_zuko, tolerance=tolerance),
    }
    errors = [f"{name} {solver_error(log_prob(x)):.1e}" for name, log_prob in log_probs.items()]
    paragraph(f"The solvers' errors in nats: ours {our_error:.1e}, {', '.join(errors)}.")
    if compiled:
        log_probs = _with_compiled(log_probs)
    return {
        name: _training_step(field, log_prob, x, learning_rate=0.0)
        for name, log_prob in log_probs.items()
    }


def _our_log_probs(trained: TrainedFfjord) -> Tensor:
    """Of the batch, by the solver that we train with."""
    z, log_det = trained.layer.inverse_and_log_det(
        TensorFlow(training=True), mapped(tf.constant, trained.weights), tf.constant(trained.batch)
    )
    return _log_density(torch.tensor(np.asarray(z)), torch.tensor(np.asarray(log_det)))


def _log_density(z: Tensor, log_det: Tensor) -> Tensor:
    """On a standard Gaussian, without its constant."""
    return log_det - 0.5 * z.square().sum(1)
