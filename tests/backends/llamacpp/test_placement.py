import pytest

from copilot_server.backends.llamacpp.placement import Placement, place
from copilot_server.machine.gpus import GIB, Gpu
from copilot_server.models.footprint import Footprint, working_bytes
from copilot_server.settings import Settings

# Eight layers of 1 GiB and an output layer of 1, with 1 GiB of cache for each sequence.
TABLES = {"token_embd.weight": GIB, "output.weight": GIB}
DENSE = TABLES | {f"blk.{layer}.ffn_up.weight": GIB for layer in range(8)}
EXPERTS = TABLES | {
    f"blk.{layer}.{name}.weight": size
    for layer in range(8)
    for name, size in (("attn_q", GIB // 8), ("ffn_up_exps", GIB * 7 // 8))
}
FOOTPRINT = Footprint(10 * GIB, cache_per_token=GIB / 4096)


def cards(*rooms):
    return [Gpu("card", 99 * GIB, used=99 * GIB - int(room * GIB + working_bytes("llamacpp"))) for room in rooms]


@pytest.mark.parametrize(
    ("tensors", "rooms", "settings", "wanted"),
    [
        (DENSE, [], {}, Placement(2)),
        (DENSE, [11], {}, Placement(2, (0,))),
        (DENSE, [11], {"gpu_layers": 0}, Placement(2)),
        (DENSE, [2], {"gpu_layers": 5}, Placement(2, (0,), 5)),
        (DENSE, [10.5], {}, Placement(1, (0,))),
        (DENSE, [10.5], {"cache_type": "q8"}, Placement(2, (0,))),
        (DENSE, [10.5], {"sequences": 2}, Placement(2, (0,), 8)),
        (DENSE, [5.6], {}, Placement(1, (0,), 5)),
        (DENSE, [1.5], {}, Placement(2)),
        (DENSE, [6, 12], {}, Placement(2, (1,))),
        (DENSE, [6, 6], {}, Placement(2, (0, 1))),
        (DENSE, [0, 4], {}, Placement(1, (1,), 3)),
        (EXPERTS, [7.6], {}, Placement(2, (0,), cpu_experts=(0, 2, 4, 6))),
        (EXPERTS, [3], {}, Placement(1, (0,), cpu_experts=tuple(range(8)))),
        (EXPERTS, [2.2], {}, Placement(1, (0,), 2)),
    ],
)
def test_as_much_goes_on_the_gpus_as_fits(tensors, rooms, settings, wanted):
    assert place(tensors, FOOTPRINT, cards(*rooms), Settings(**settings)) == wanted


def test_room_is_left_for_a_draft_model():
    assert place(DENSE, FOOTPRINT, cards(11), Settings(), reserved=GIB) == Placement(1, (0,))
