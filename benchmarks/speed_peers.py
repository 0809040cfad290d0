"""The PyTorch side of `speed.py`: nflows, zuko and torchdiffeq, each through its public classes."""

from collections.abc import Callable
from typing import Any

import speed_cases as sizes
import tensorflow as tf
import torch
import zuko
from nflows import distributions, flows, transforms
from nflows.nn.nets import ConvResidualNet
from speed_cases import Contender
from speed_ours import trained_ffjord
from torch import nn
from torchdiffeq import odeint

from tfnpca._components.flows.paper import BUDGETS, LEVELS
from tfnpca._core.specs import mapped
from tfnpca._core.tensorflow_arrays import TensorFlow
from tfnpca._layers.multiscale import level_shapes

Call = Callable[[Any], Any]


def _count(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def _stepper(module: nn.Module, log_prob: Call, x: Any, rate: float = 1e-4) -> Contender:
    optimizer = torch.optim.Adam(module.parameters(), rate, fused=True)

    def step() -> float:
        optimizer.zero_grad()
        loss = -log_prob(x).mean()
        loss.backward()
        optimizer.step()
        return float(loss.detach())

    return Contender(step, _count(module))


class _Conditioner(nn.Sequential):
    def __init__(self, inputs: int, outputs: int) -> None:
        hidden = sizes.HIDDEN
        layers = nn.Linear(inputs, hidden), nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU()
        super().__init__(*layers, nn.Linear(hidden, outputs))
        self.hidden_features = hidden

    def forward(self, x: Any, context: Any = None) -> Any:
        return super().forward(x)


def _spline(mask: Any, conditioner: Any, bins: int) -> Any:
    return transforms.PiecewiseRationalQuadraticCouplingTransform(
        mask, conditioner, num_bins=bins, tails="linear", tail_bound=3.0
    )


def _tabular(compiled: bool) -> dict[str, tuple[nn.Module, dict[str, Call]]]:
    """Each peer's module, and its three operations."""
    masks = [torch.arange(sizes.FEATURES) % 2 == i % 2 for i in range(sizes.COUPLINGS)]
    first = flows.Flow(
        transforms.CompositeTransform([_spline(m.int(), _Conditioner, sizes.BINS) for m in masks]),
        distributions.StandardNormal([sizes.FEATURES]),
    )
    layers = [
        zuko.flows.GeneralCouplingTransform(
            sizes.FEATURES,
            mask=mask,
            univariate=zuko.transforms.MonotonicRQSTransform,
            shapes=[(sizes.BINS,), (sizes.BINS,), (sizes.BINS - 1,)],
            hidden_features=(sizes.HIDDEN, sizes.HIDDEN),
            activation=nn.SiLU,
        )
        for mask in masks
    ]
    moments = torch.zeros(sizes.FEATURES), torch.ones(sizes.FEATURES)
    base = zuko.lazy.UnconditionalDistribution(zuko.distributions.DiagNormal, *moments, buffer=True)
    second = zuko.lazy.Flow(layers, base)
    peers: dict[str, tuple[nn.Module, dict[str, Call]]] = {
        "nflows": (
            first,
            {"step": first.log_prob, "encode": first.transform_to_noise, "sample": first.sample},
        ),
        "zuko": (
            second,
            {
                "step": lambda x: second().log_prob(x),
                "encode": lambda x: second().transform(x),
                "sample": lambda count: second().sample((count,)),
            },
        ),
    }
    torch.compiler.reset()
    for name, (module, calls) in list(peers.items()) if compiled else ():
        peers[f"{name} (torch.compile)"] = module, {k: torch.compile(f) for k, f in calls.items()}
    return peers


def tabular_step(compiled: bool) -> dict[str, Contender]:
    x = torch.randn(sizes.TABULAR_BATCH, sizes.FEATURES)
    return {name: _stepper(m, calls["step"], x) for name, (m, calls) in _tabular(compiled).items()}


def _serving(operation: str, argument: Any, compiled: bool) -> dict[str, Contender]:
    def contender(module: nn.Module, call: Call) -> Contender:
        return Contender(torch.no_grad()(lambda: call(argument).numpy()), _count(module))

    return {name: contender(m, calls[operation]) for name, (m, calls) in _tabular(compiled).items()}


def encode(rows: int, compiled: bool) -> dict[str, Contender]:
    return _serving("encode", torch.randn(rows, sizes.FEATURES), compiled)


def sample(compiled: bool) -> dict[str, Contender]:
    return _serving("sample", sizes.SERVING_BATCH, compiled)


def _channel_mix(channels: int) -> Any:
    mix = transforms.OneByOneConvolution(channels)
    bias = mix.bias.detach()
    del mix.bias  # ours has none, since ActNorm's shift is next to it
    mix.register_buffer("bias", bias)
    return mix


def image_step(compiled: bool) -> dict[str, Contender]:
    shape, paper = (32, 32, 1), BUDGETS["paper"]

    def conditioner(inputs: int, outputs: int) -> Any:
        return ConvResidualNet(inputs, outputs, paper.hidden, num_blocks=paper.blocks)

    stack = transforms.MultiscaleCompositeTransform(LEVELS)
    for height, width, channels in level_shapes(shape, LEVELS):
        layers = [transforms.SqueezeTransform()]
        for _ in range(paper.couplings):
            mask = (torch.arange(channels) >= channels // 2).int()
            layers += [transforms.ActNorm(channels), _channel_mix(channels)]
            layers.append(_spline(mask, conditioner, 4))
        level = transforms.CompositeTransform([*layers, _channel_mix(channels)])
        stack.add_transform(level, (channels, height, width))
    flow = flows.Flow(stack, distributions.StandardNormal([32 * 32]))
    x = torch.randn(sizes.IMAGE_BATCH, 1, 32, 32)
    calls = {"nflows": flow.log_prob}
    if compiled:
        calls["nflows (torch.compile)"] = torch.compile(flow.log_prob)
    return {name: _stepper(flow, call, x) for name, call in calls.items()}


class _Field(nn.Module):
    """Our trained velocity field, from the data at time 0 to the latent space at time 1."""

    def __init__(self) -> None:
        super().__init__()
        model: Any = trained_ffjord()[0]
        self.layer, self.start = (
            model.objective.flow.layers[0],
            model.parameters.read_weights()["flow"]["0"],
        )
        self.weights = nn.ParameterList(map(torch.tensor, self.start.values()))

    def with_trace(self, time: Any, state: tuple[Any, ...]) -> tuple[Any, Any]:
        """With the same closed form for the trace as ours."""
        w1, b1, w2, b2, w3, b3 = self.weights
        zoom = self.layer.input_scale
        first = torch.tanh(zoom * state[0] @ w1[:-1] + (time * w1[-1] + b1))
        second = torch.tanh(first @ w2 + b2)
        trace = (((1 - first**2) @ (w2 * (w3 @ w1[:-1]).T)) * (1 - second**2)).sum(1)
        return -(second @ w3 + b3) / zoom, -trace


def ffjord_step(compiled: bool) -> dict[str, Contender]:
    """torchdiffeq takes our RK4 steps. zuko adapts, at the loosest tolerance as accurate."""
    field = _Field()
    x = torch.tensor(trained_ffjord()[1])

    def density(z: Any, log_det: Any) -> Any:
        return log_det - 0.5 * z.square().sum(1)

    def fixed(x: Any, steps: int = field.layer.training_steps) -> Any:
        start, times = (x, torch.zeros(len(x))), torch.tensor([0.0, 1.0])
        z, log_det = odeint(
            field.with_trace, start, times, method="rk4", options={"step_size": 1 / steps}
        )
        return density(z[-1], log_det[-1])

    def adaptive(tolerance: float) -> Call:
        def log_prob(x: Any) -> Any:
            z, log_det = zuko.utils.odeint(
                lambda time, *state: field.with_trace(time, state),
                (x, torch.zeros(len(x))),
                0.0,
                1.0,
                tuple(field.parameters()),
                atol=tolerance,
                rtol=tolerance,
            )
            return density(z, log_det)

        return log_prob

    truth, weights = fixed(x, 192).detach(), mapped(tf.constant, field.start)
    found = field.layer.inverse_and_log_det(
        TensorFlow(training=True), weights, tf.constant(x.numpy())
    )
    z, log_det = (torch.tensor(part.numpy()) for part in found)
    ours = float((density(z, log_det) - truth).abs().mean())
    for tolerance in (10 ** (-i / 2) for i in range(2, 16)):
        if (error := float((adaptive(tolerance)(x).detach() - truth).abs().mean())) <= ours:
            break
    theirs = float((fixed(x).detach() - truth).abs().mean())
    print(f"Solver error in nats: ours {ours:.1e}, torchdiffeq {theirs:.1e}, zuko {error:.1e}")
    calls = {"torchdiffeq": fixed, "zuko": adaptive(tolerance)}
    if compiled:
        calls |= {f"{name} (torch.compile)": torch.compile(call) for name, call in calls.items()}
    return {name: _stepper(field, call, x, rate=0.0) for name, call in calls.items()}
