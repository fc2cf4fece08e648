"""The training loop: seeded, resumable, and validated as it runs."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from figpoint.files import write_atomically

CHECKPOINT_COUNT = 10  # in a run; each is followed by validation and a line of output
WARM_UP_STEPS = 100
MAX_GRADIENT_NORM = 5.0


def set_thread_count(count: int) -> None:
    """Give torch `count` threads, and disable OpenCV's thread pool."""
    torch.set_num_threads(count)
    torch.set_flush_denormal(True)
    cv2.setNumThreads(0)


def to_channels_last[Network: nn.Module](model: Network) -> Network:
    """Convert `model` in place to the memory format in which convolutions train fastest, and return it."""
    return model.to(memory_format=torch.channels_last)


def build_adamw(parameters: Iterable[nn.Parameter], weight_decay: float) -> torch.optim.Optimizer:
    """Return AdamW with `weight_decay` on the matrices and kernels only."""
    parameters = list(parameters)
    groups = [
        {"params": [parameter for parameter in parameters if parameter.ndim > 1], "weight_decay": weight_decay},
        {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)


def train_model(
    model: nn.Module,
    compute_losses: Callable[[np.random.Generator], Mapping[str, Tensor]],
    *,
    step_count: int,
    checkpoint: Path,
    learning_rate: float = 3e-3,
    weight_decay: float = 0.02,
    seed: int = 0,
    mixed_precision: bool = True,
    build_optimizer: Callable[[Iterable[nn.Parameter], float], torch.optim.Optimizer] = build_adamw,
    validate: Callable[[], Mapping[str, float]] = dict,
) -> None:
    """Train `model` on the device that it is on, and leave it in evaluation mode.

    Args:
        model: The network.
        compute_losses: Draws one batch and returns named losses, whose sum is minimised. Its generator and torch's
            depend only on `seed` and the step, so a resumed run sees the batches of an uninterrupted one.
        step_count: The number of optimiser steps.
        checkpoint: The file to save to, and to resume from if it exists.
        learning_rate: The peak rate. A parameter group's optional `rate_factor` multiplies it.
        weight_decay: Passed to `build_optimizer`.
        seed: The random seed.
        mixed_precision: Whether to compute in bfloat16 on a GPU.
        build_optimizer: Takes the parameters and `weight_decay`.
        validate: Returns named measures on held-out data. It is called in evaluation mode, without gradients.
    """
    device = next(model.parameters()).device
    optimizer = build_optimizer(model.parameters(), weight_decay)
    start_time, interval = time.monotonic(), math.ceil(step_count / CHECKPOINT_COUNT)
    recent_losses: defaultdict[str, list[Tensor]] = defaultdict(list)
    model.train()
    for step in range(_load_checkpoint(model, optimizer, checkpoint), step_count):
        for group in optimizer.param_groups:
            group["lr"] = learning_rate * group.get("rate_factor", 1) * compute_rate_fraction(step, step_count)
        torch.manual_seed(seed * 1_000_003 + step)
        with torch.autocast(device.type, torch.bfloat16, enabled=mixed_precision and device.type == "cuda"):
            losses = compute_losses(np.random.default_rng([seed, step]))
        optimizer.zero_grad()
        torch.stack([loss.float() for loss in losses.values()]).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), MAX_GRADIENT_NORM, foreach=True)
        optimizer.step()
        for name, loss in losses.items():
            recent_losses[name].append(loss.detach().clone())
        if (step + 1) % interval == 0 or step + 1 == step_count:
            with write_atomically(checkpoint) as file:
                torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}, file)
            measures = {name: torch.stack(values).float().mean().item() for name, values in recent_losses.items()}
            model.eval()
            with torch.no_grad():
                measures |= validate()
            model.train()
            summary = " ".join(f"{name} {value:.4g}" for name, value in measures.items())
            print(
                f"{checkpoint.stem} {step + 1}/{step_count} {time.monotonic() - start_time:.0f}s {summary}", flush=True
            )
            recent_losses.clear()
    model.eval()


def compute_rate_fraction(step: int, step_count: int) -> float:
    """Return the fraction of the peak learning rate: a short warm-up, a plateau, and a decay over the last half."""
    decay_progress = max(0.0, 2 * step / step_count - 1)
    return min(1.0, (step + 1) / WARM_UP_STEPS) * (1 - math.sqrt(decay_progress) * 0.99)


def _load_checkpoint(model: nn.Module, optimizer: torch.optim.Optimizer, checkpoint: Path) -> int:
    """Restore the state in `checkpoint`, if it exists, and return the number of completed steps."""
    if not checkpoint.exists():
        return 0
    state = torch.load(checkpoint, map_location="cpu")
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    return int(state["step"])
