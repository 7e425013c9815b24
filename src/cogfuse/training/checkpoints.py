"""The state of a run between epochs, in one safetensors file."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save_file

from cogfuse.core.outputs import whole_file
from cogfuse.training.weights import copy_of_weights


@dataclass
class RunState:
    history: list[dict[str, float]] = field(default_factory=list)  # one entry a finished epoch
    best: dict[str, torch.Tensor] = field(default_factory=dict)  # the weights with the lowest validation loss


def save_checkpoint(path: Path, module: torch.nn.Module, optimizer: torch.optim.Optimizer, state: RunState) -> None:
    groups = {"module": copy_of_weights(module), "best": state.best}
    groups |= {str(parameter): moments for parameter, moments in optimizer.state_dict()["state"].items()}
    tensors = {f"{group}/{name}": value.cpu().contiguous() for group in groups for name, value in groups[group].items()}
    with whole_file(path) as temporary:
        save_file(tensors, temporary, metadata={"history": json.dumps(state.history)})


def load_checkpoint(path: Path, module: torch.nn.Module, optimizer: torch.optim.Optimizer) -> RunState:
    groups: dict[str, dict[str, torch.Tensor]] = {"best": {}}
    with safe_open(path, framework="pt") as file:
        history = json.loads(file.metadata()["history"])
        for key in file.keys():  # noqa: SIM118 (not a dict)
            group, name = key.split("/", 1)
            groups.setdefault(group, {})[name] = file.get_tensor(key)
    module.load_state_dict(groups.pop("module"))
    best = groups.pop("best")
    optimizer.load_state_dict(optimizer.state_dict() | {"state": {int(key): value for key, value in groups.items()}})
    return RunState(history, best)
