"""A Hydra sweeper that hands over the whole grid, so that its cells can share their decoding.

Every Hydra application in the environment imports this module: keep it light.
"""

from dataclasses import dataclass

from hydra.core.config_store import ConfigStore
from hydra.plugins.sweeper import Sweeper
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig


@dataclass
class GridSweeperConf:
    _target_: str = "hydra_plugins.decoding_sweep.GridSweeper"
    _recursive_: bool = False  # or Hydra resolves `params` again, and takes text for `${key}`
    params: dict[str, str] | None = None  # a grid given in a config file, as for Hydra's sweeper


ConfigStore.instance().store(
    group="hydra/sweeper", name="grid", node=GridSweeperConf, provider="decoding-sweep"
)


class GridSweeper(Sweeper):
    def __init__(self, params: dict[str, str] | None = None) -> None:
        """`params` are read from the config, with the rest of the grid."""

    def setup(
        self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig
    ) -> None:
        self.hydra_context = hydra_context
        self.task_function = task_function
        self.config = config

    def sweep(self, arguments: list[str]) -> None:
        from sweeps.plan import make_plan
        from sweeps.plan.command_line import from_command_line

        assert self.hydra_context is not None and self.config is not None
        plan = make_plan(
            from_command_line(self.config, self.hydra_context.config_loader, arguments)
        )

        from sweeps.result import Interrupted
        from sweeps.run import run_sweep
        from sweeps.run.launcher import chosen_launcher

        launcher = chosen_launcher(self.config, self.hydra_context, self.task_function, plan)
        try:
            run_sweep(plan, launcher)
        except Interrupted:  # the answer stays the last thing printed
            raise SystemExit(130) from None
