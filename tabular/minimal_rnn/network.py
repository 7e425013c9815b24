"""The network. Its parameters have the names and shapes of the authors' release."""

import torch
from torch import nn
from torch.nn import functional


class Cell(nn.Module):
    """The new state is a gated mix of the old state and the encoded input."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.W = nn.Linear(inputs, width)
        self.weight_uh = nn.Parameter(torch.empty(width, width).uniform_(-(width**-0.5), width**-0.5))
        self.weight_uz = nn.Parameter(torch.empty(width, width).uniform_(-(width**-0.5), width**-0.5))
        self.bias_hh = nn.Parameter(torch.ones(width))

    def forward(self, inputs: torch.Tensor, state: torch.Tensor, kept: torch.Tensor) -> torch.Tensor:
        """`kept` is the dropout mask. It spares the carried state, which its rescaling would blow up."""
        encoded = self.W(inputs).tanh()
        gate = torch.addmm(self.bias_hh, state * kept, self.weight_uh).addmm(encoded, self.weight_uz).sigmoid()
        return torch.lerp(encoded.float(), state, gate.float())


class Network(nn.Module):
    def __init__(
        self,
        classes: int,
        measures: int,
        covariates: int,
        width: int,
        layers: int,
        input_dropout: float = 0,
        recurrent_dropout: float = 0,
        detach_filled: bool = True,
    ) -> None:
        super().__init__()
        self.input_dropout, self.recurrent_dropout, self.detach_filled = input_dropout, recurrent_dropout, detach_filled
        self.width = width
        sizes = [classes + measures + covariates] + [width] * (layers - 1)
        self.cells = nn.ModuleList(Cell(inputs, width) for inputs in sizes)
        # One layer for both heads, since either may be empty. From zero, a long run starts without drift.
        self.head = nn.Linear(width, classes + measures)
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(
        self, diagnoses: torch.Tensor, measures: torch.Tensor, covariates: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Logits and measures of each step but the first, from (people, steps, columns) inputs.

        A NaN is filled with the network's own prediction, or with 0 at the first step.
        """
        people, steps, classes = diagnoses.shape
        ones = measures.new_ones(len(self.cells), people, self.width)
        # One mask for a whole sequence.
        kept_state = functional.dropout(ones, self.recurrent_dropout, self.training)
        kept_inputs = functional.dropout(torch.ones_like(measures[:, 0]), self.input_dropout, self.training)
        states = list(torch.zeros_like(ones))
        no_diagnosis, no_measure = diagnoses.isnan(), measures.isnan()
        probabilities, values = torch.zeros_like(diagnoses[:, 0]), torch.zeros_like(measures[:, 0])
        all_logits, all_values = [], []
        for step in range(steps - 1):
            if self.detach_filled:
                probabilities, values = probabilities.detach(), values.detach()
            probabilities = torch.where(no_diagnosis[:, step], probabilities, diagnoses[:, step])
            values = torch.where(no_measure[:, step], values, measures[:, step])
            signal = torch.cat([probabilities, values * kept_inputs, covariates[:, step]], dim=1)
            for layer, cell in enumerate(self.cells):
                states[layer] = cell(signal, states[layer], kept_state[layer])
                signal = states[layer] * kept_state[layer]
            logits, change = self.head(signal).float().split([classes, measures.shape[2]], dim=1)
            probabilities, values = logits.softmax(1), values + change
            all_logits.append(logits)
            all_values.append(values)
        return torch.stack(all_logits, 1), torch.stack(all_values, 1)
