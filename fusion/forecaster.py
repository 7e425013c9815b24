"""The `fusion` forecaster: ProFuse-TTA with scans as extra tokens and the trajectory group as an extra target."""

from pathlib import Path

from pydantic import NonNegativeFloat, PositiveInt

from cogfuse.core.cohort import Cohort
from cogfuse.core.outputs import digest_of
from cogfuse.core.progress import log
from cogfuse.core.roster import Roster
from cogfuse.fusion.groups import GroupSettings, TrajectoryGroups
from cogfuse.fusion.tokens import ScanTokens
from cogfuse.imaging.encoder import Encoder, EncoderSettings
from cogfuse.preprocess.scans.headers import scan_digest
from cogfuse.tabular.profuse.adapted import ProFuseTTA
from cogfuse.tabular.profuse.histories import ExtraTokens
from cogfuse.tabular.profuse.settings import AdaptedSettings
from cogfuse.tabular.profuse.task import ExtraTarget


class FusionSettings(AdaptedSettings):
    scan_components: PositiveInt
    group_weight: NonNegativeFloat
    groups: GroupSettings
    pretraining: EncoderSettings


class Fusion(ProFuseTTA[FusionSettings]):
    settings_type = FusionSettings
    scans: ScanTokens
    _given_encoder: Encoder | None = None

    @property
    def extra_sizes(self) -> tuple[int, int]:
        return self.scans.width, self.settings.groups.count

    def use_encoder(self, folder: Path) -> None:
        self._given_encoder = Encoder.read(folder)
        if self._given_encoder.roster is None:
            log.warning("%s does not record who it has seen, so `evaluate` cannot check for its people.", folder)

    def fit(self, cohort: Cohort, checkpoints: Path | None = None) -> None:
        settings = self.settings
        groups = TrajectoryGroups.fit(cohort, self.schema, settings.groups, settings.seed)
        encoder = self._given_encoder or self._pretrained(cohort, checkpoints)
        self.scans = ScanTokens(encoder)
        self.scans.fit(cohort, settings.scan_components)
        self.also_seen = Roster.of((), cohort.scans["scan"].map(scan_digest)) | (encoder.roster or Roster())
        self.also_simulated = encoder.simulated
        if checkpoints:  # another encoder, or other images under the same paths, must not resume this run
            checkpoints /= digest_of(self.scans.tokens(cohort).vectors.round(3).tolist())[:16]
        self.fit_network(cohort, ExtraTarget(groups.assign(cohort), settings.group_weight), checkpoints)

    def extra_tokens(self, cohort: Cohort) -> ExtraTokens:
        return self.scans.tokens(cohort)

    def write(self, folder: Path) -> None:
        super().write(folder)
        self.scans.write(folder)

    def read(self, folder: Path) -> None:
        self.scans = ScanTokens.read(folder)
        super().read(folder)

    def _pretrained(self, cohort: Cohort, checkpoints: Path | None) -> Encoder:
        from cogfuse.imaging.pretraining import pretrain

        log.info("No encoder was given, so one is first pretrained on the training people's scans.")
        return pretrain(cohort, self.settings.pretraining, checkpoints)
