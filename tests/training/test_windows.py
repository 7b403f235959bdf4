import numpy as np

from worldmodel.data.store import Store
from worldmodel.training.windows import Windows


def test_clips_with_fewer_slots_are_padded_with_inactive_ones(tmp_path):
    store = Store.create(tmp_path, "slots")
    for count in (2, 5):
        store.write(f"clip{count}", {"active": np.ones((3, count), bool), "slots": np.ones((3, count, 4), np.float32)})
    windows = Windows(store, 2)
    assert windows.read([("clip2", 1)], "active").tolist() == [[[True, True, False, False, False]] * 2]
    assert windows.read([("clip2", 0), ("clip5", 0)], "slots").sum((1, 2, 3)).tolist() == [16, 40]
