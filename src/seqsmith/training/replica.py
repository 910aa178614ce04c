"""The tensors that a resumed run needs, of which every process holds a copy."""

import json
from collections.abc import Mapping
from dataclasses import asdict

from torch import Tensor

from seqsmith.storage.folder import RESUME, ModelFolder
from seqsmith.training.checkpoint import RunState, load_resume_state, save_resume_state
from seqsmith.training.team import Team

Tensors = Mapping[str, Tensor]


class Replica:
    """`common` tensors are equal in all processes; `carried` ones are each one's own.

    Only the leader has a `folder`, so the machines need no shared disk.
    """

    def __init__(
        self, common: Mapping[str, Tensors], carried: Tensors, folder: ModelFolder | None, team: Team
    ) -> None:
        self._common, self._folder, self._team = common, folder, team
        self._carried = [
            carried if rank == team.rank else {name: tensor.clone() for name, tensor in carried.items()}
            for rank in range(team.size)
        ]

    def _parts(self) -> dict[str, Tensors]:
        by_rank = {f"carried.{rank}" if rank else "carried": own for rank, own in enumerate(self._carried)}
        return {**self._common, **by_rank}

    def start(self) -> RunState:
        """Give every process the saved tensors, or else the leader's new ones."""
        state = RunState()
        if self._folder is not None and self._folder.has(RESUME):
            state = load_resume_state(self._folder, self._parts())
        self._team.copy(tensor for part in self._parts().values() for tensor in part.values())
        self.agree_on(state)
        return state

    def agree_on(self, state: RunState) -> None:
        """Make `state` the leader's."""
        if self._team.size > 1:
            shared = json.loads(self._team.share(json.dumps(asdict(state)).encode()))
            vars(state).update(vars(RunState.of(shared)))

    def save(self, state: RunState) -> None:
        """It also ends any drift between unlike processors, so all go on from just what a resume would."""
        self._team.copy(tensor for part in self._common.values() for tensor in part.values())
        for rank, own in enumerate(self._carried):
            if rank and own:
                self._team.copy(own.values(), sender=rank)
        if self._folder is not None:
            save_resume_state(self._folder, self._parts(), state)
