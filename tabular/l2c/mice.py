"""L2C-MICE: L2C-FNN on features completed by chained equations."""

from pathlib import Path

import pandas as pd

from cogfuse.tabular.l2c.chain import Chain, ChainSettings
from cogfuse.tabular.l2c.fnn import L2CFNN, FNNSettings


class MICESettings(FNNSettings):
    imputation: ChainSettings


class L2CMICE(L2CFNN[MICESettings]):
    settings_type = MICESettings
    holds_training_rows = True  # the donors of imputed values
    name = "l2c-mice"
    chain: Chain

    def write(self, folder: Path) -> None:
        super().write(folder)
        self.chain.write(folder)

    def read(self, folder: Path) -> None:
        super().read(folder)
        self.chain = Chain.read(folder, self.settings.imputation, self.settings.seed)

    def _learn_imputation(self, features: pd.DataFrame) -> None:
        self.chain = Chain.learn(features, self.settings.imputation, self.settings.seed)

    def _imputed(self, features: pd.DataFrame) -> pd.DataFrame:
        return self.chain.impute(features)
