"""Training in several processes, as torchrun starts them. With one, these change nothing."""

import contextlib
import io
import os
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.distributed.rendezvous import rendezvous

T = TypeVar("T")


def count() -> int:
    return (
        distributed.get_world_size()
        if distributed.is_available() and distributed.is_initialized()
        else 1
    )


def rank() -> int:
    return distributed.get_rank() if count() > 1 else 0


@contextlib.contextmanager
def joined(device: torch.device) -> Iterator[torch.device]:
    """Meet the other ranks, if there are any. Gives this rank's device. Only rank 0 prints."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield device
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    store, own, size = next(rendezvous("env://"))
    # torchrun's store outlives a restart, and the dead ranks' addresses with it.
    restarts = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
    store = distributed.PrefixStore(restarts, store)  # type: ignore[attr-defined]
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, store=store, rank=own, world_size=size)
    with contextlib.redirect_stdout(io.StringIO()) if own else contextlib.nullcontext():
        yield device
    distributed.destroy_process_group()


def own_part(items: Sequence[T]) -> Sequence[T]:
    return items[rank() :: count()]


def gather(value: T) -> list[T]:
    """Every rank's value, on every rank."""
    values: list[Any] = [value] * count()
    if count() > 1:
        distributed.all_gather_object(values, value)
    return values


def largest(*numbers: float) -> list[float]:
    values = torch.tensor(numbers, dtype=torch.float64)
    if count() > 1:
        distributed.all_reduce(values, distributed.ReduceOp.MAX)
    return values.tolist()


def joined_sum(own: Tensor) -> Tensor:
    """The sum over the ranks. Its gradient is scaled for DistributedDataParallel's mean."""
    if count() == 1:
        return own
    distributed.all_reduce(total := own.detach().clone())
    return total + count() * (own - own.detach())


def share_buffers(model: nn.Module) -> None:
    """Give every rank the BatchNorm statistics of rank 0."""
    for buffer in model.buffers() if count() > 1 else ():
        distributed.broadcast(buffer, 0)


def parallel(model: nn.Module) -> nn.Module:
    """The module to call in training, whose backward pass averages the ranks' gradients."""
    if count() == 1:
        return model
    return nn.parallel.DistributedDataParallel(
        model, broadcast_buffers=False, gradient_as_bucket_view=True
    )
