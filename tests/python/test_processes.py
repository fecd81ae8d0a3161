"""Every objective under DistributedDataParallel, with two Gloo ranks on the loopback interface."""

import copy
import os
import subprocess
import sys

import harmonium as hm
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

DRAW_NOTHING = {"sm", "pl", "rm", "gsm", "mpf", "ml"}


def trained(model, objective, rows):
    parameters = [*model.parameters(), *objective.parameters()]
    optimiser = torch.optim.SGD(parameters, 0.05)
    for _ in range(3):
        optimiser.zero_grad()
        objective(model, rows).backward()
        optimiser.step()
        objective.after_step(model)
    return torch.cat([parameter.detach().flatten() for parameter in parameters])


def as_one_of_two_ranks(rank, store):
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    seen = set()
    for kind in ("rbm", "grbm"):
        torch.manual_seed(0)
        start, rows = hm.model(kind, columns=4, hidden=3).double(), torch.randn(16, 4).double()
        rows = (rows > 0).double() if kind == "rbm" else rows
        for name in hm.objective_names(start):
            torch.manual_seed(1 + rank)
            model, alone = copy.deepcopy(start), copy.deepcopy(start)
            ours = trained(DistributedDataParallel(model), hm.objective(name, model), rows.chunk(2)[rank])
            both = [torch.empty_like(ours), torch.empty_like(ours)]
            dist.all_gather(both, ours)
            assert torch.equal(*both), name
            if name in DRAW_NOTHING:
                assert_close(
                    ours, trained(alone, hm.objective(name, alone), rows), rtol=0, atol=1e-12, msg=name
                )
            seen.add(name)
    assert seen > DRAW_NOTHING | {"cd", "dsm", "nce", "sml", "fpcd"}
    dist.destroy_process_group()


def test_the_ranks_stay_together_and_match_one_process(tmp_path):
    ranks = [
        subprocess.Popen(
            [sys.executable, "-B", __file__, str(rank), tmp_path / "store"],
            env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"},
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in range(2)
    ]
    errors = [rank.communicate(timeout=120)[1] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0], errors


if __name__ == "__main__":
    as_one_of_two_ranks(int(sys.argv[1]), sys.argv[2])
