"""Turns a cohort's scans into ProFuse's dated extra tokens."""

from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save_file

from cogfuse.core.cohort import Cohort
from cogfuse.core.errors import InputError, some
from cogfuse.core.progress import log
from cogfuse.imaging.encoder import Encoder
from cogfuse.preprocess.scans.headers import scan_digest
from cogfuse.tabular.profuse.histories import FURTHEST_INPUT, ExtraTokens

ENCODER_FOLDER = "encoder"
PROJECTION_FILE = "projection.safetensors"


class ScanTokens:
    """An encoder, and the principal components of its embeddings of the training people's scans."""

    mean: np.ndarray
    components: np.ndarray

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self._embedded: dict[str, np.ndarray | None] = {}  # by scan digest; None where quality control failed

    @property
    def width(self) -> int:
        return len(self.components)

    def fit(self, cohort: Cohort, width: int) -> None:
        _, embeddings = self._embeddings(cohort)
        if len(embeddings) < 2:
            raise InputError(
                f"Fewer than two scans of {cohort.name} pass quality control. See why with `cogfuse prepare`."
            )
        self.mean = embeddings.mean(axis=0)
        _, spread, axes = np.linalg.svd(embeddings - self.mean, full_matrices=False)
        kept = slice(min(width, len(embeddings) - 1))
        # One scale for all components keeps the faint ones faint, where a small cohort would overfit them.
        scale = np.sqrt((spread[kept] ** 2).mean() / len(embeddings))
        self.components = np.ascontiguousarray(axes[kept] / (scale or 1))

    def tokens(self, cohort: Cohort) -> ExtraTokens:
        rows, embeddings = self._embeddings(cohort)
        vectors = ((embeddings - self.mean) @ self.components.T).clip(-FURTHEST_INPUT, FURTHEST_INPUT)
        return ExtraTokens(rows, cohort.scan_months.to_numpy()[rows], vectors)

    def write(self, folder: Path) -> None:
        (folder / ENCODER_FOLDER).mkdir()
        self.encoder.write(folder / ENCODER_FOLDER)
        save_file({"mean": self.mean, "components": self.components}, folder / PROJECTION_FILE)

    @classmethod
    def read(cls, folder: Path) -> "ScanTokens":
        tokens, projection = cls(Encoder.read(folder / ENCODER_FOLDER)), load_file(folder / PROJECTION_FILE)
        tokens.mean, tokens.components = projection["mean"], projection["components"]
        return tokens

    def _embeddings(self, cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
        """The rows of the visits whose scans pass quality control, and those scans' embeddings."""
        scans = cohort.visits.reindex(columns=["subject", "month", "scan"]).dropna()
        digests = scans["scan"].map(scan_digest)
        if len(new := scans[~digests.isin(self._embedded.keys())]):
            self._embed(new, digests[new.index])
        usable = {row: self._embedded[digest] for row, digest in digests.items() if self._embedded[digest] is not None}
        return np.array(list(usable), int), np.array(list(usable.values()), float).reshape(-1, self.encoder.width)

    def _embed(self, scans: pd.DataFrame, digests: pd.Series) -> None:
        embedded = self.encoder.embed(scans.reset_index(drop=True))
        vectors = embedded.filter(regex=r"^e\d+$").to_numpy(float)
        for digest, vector, passed in zip(digests, vectors, embedded["qc_pass"], strict=True):
            self._embedded[digest] = vector if passed else None
        if len(failed := embedded["scan"][~embedded["qc_pass"]]):
            log.warning("Left out %d scans that fail quality control: %s.", len(failed), some(failed))
