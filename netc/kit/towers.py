"""Tower-parallel training: each process has one tower's part of the weights, and every batch."""

from collections.abc import Mapping, Sequence

import torch
import torch.distributed as dist
from torch import Tensor, nn

from . import hardware
from .data import Error, code_hash
from .exchange import OwnLayer
from .layout import Processes
from .project import Project, Tower


def check_towers(project: Project, devices: Sequence[str], edited_model: bool) -> Tower:
    """The project's tower, if it can train on these devices."""
    if (tower := project.tower) is None:
        hint = "give the spec `towers: 2`, or use --nproc to share each batch between devices"
        raise Error("towers", "--towers needs a network with towers, and this has none", hint)
    if len(devices) != tower.count:
        message = f"the network has {tower.count} towers, and --towers names {len(devices)} device"
        example = ",".join(f"cuda:{index}" for index in range(min(tower.count, 8)))
        hint = f"name one for each, as in --towers {example}{',...' * (tower.count > 8)}"
        raise Error("towers", message + "s" * (len(devices) != 1), hint)
    source = (project.folder / "tower.py").read_bytes()  # its docstring has its code's hash
    if edited_model or code_hash(source).encode() not in source:
        name = "model.py" if edited_model else "tower.py"
        message = f"{name} is edited, so the towers might train another network than model.py's"
        hint = "train without --towers, or make the change in the spec and build with --force"
        raise Error("edited-file", message, hint)
    return tower


class Towers(Processes):
    """The weights of tower.py have the names of model.py's, and their shapes tell the split."""

    def __init__(self, device: torch.device, tower: Tower) -> None:
        super().__init__(device)
        self._tower = tower
        self._shapes: dict[str, torch.Size] = {}  # of the whole weights
        self._dims: dict[str, int] = {}  # along which a weight is split evenly
        self._owners: dict[str, int] = {}  # the one tower that has a weight of a `reads` table
        # NCCL needs every process in its first call, and a table may leave a tower out.
        dist.all_reduce(torch.zeros((), device=device))

    def describe(self) -> str:
        return f"in {self.count} towers {super().describe()}"

    def place(self, model: nn.Module) -> nn.Module:
        tower, whole = self._tower.network(), model.state_dict()
        self._shapes = {name: tensor.shape for name, tensor in whole.items()}
        for path, module in tower.named_modules():
            if isinstance(module, OwnLayer):
                names = module.state_dict()
                self._owners |= {f"{path}.{name}": int(name.partition(".")[0]) for name in names}
        for name, part in tower.state_dict().items():
            if name not in self._owners and part.shape != self._shapes[name]:
                same = [a == b for a, b in zip(part.shape, self._shapes[name], strict=True)]
                self._dims[name] = same.index(False)
        tower.load_state_dict({name: self.local(name, tensor) for name, tensor in whole.items()})
        return hardware.place(tower, self.device)

    def local(self, name: str, tensor: Tensor) -> Tensor:
        """A copy where it is a part, so that the whole can be freed."""
        if name in self._dims:
            return tensor.chunk(self.count, self._dims[name])[self.rank].clone()
        return tensor if self._owners.get(name, self.rank) == self.rank else tensor[:0].clone()

    def whole(self, name: str, tensor: Tensor) -> Tensor:
        """On the CPU, as a device may have room for one tower only."""
        own = tensor.detach().cpu().contiguous()
        if name in self._dims:
            parts = [torch.empty_like(own) for _ in range(self.count)]
            dist.all_gather(parts, own)
            return torch.cat(parts, self._dims[name])
        owner = self._owners.get(name, 0)
        if owner != self.rank and name in self._owners:
            own = own.new_empty(self._shapes[name])
        dist.broadcast(own, owner)
        if name not in self._owners:  # GPUs need not round alike, so the copies are made equal
            tensor.detach().copy_(own)
        return own

    def gradient_norm(self, gradients: Mapping[str, Tensor]) -> Tensor:
        """A weight that every tower has counts once."""
        split = self._dims.keys() | self._owners.keys()
        own = [x for name, x in gradients.items() if (self.leader or name in split) and x.numel()]
        squares = nn.utils.get_total_norm(own).to(self.device, torch.float64).square()
        dist.all_reduce(squares)
        return squares.sqrt().float()

    def total(self, figure: Tensor) -> Tensor:
        """Each tower has the whole figure. All take the first's, and so decide alike."""
        figure = figure.clone()
        dist.broadcast(figure, 0)
        return figure
