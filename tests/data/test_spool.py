import tracemalloc

import numpy as np
import pytest

from worldmodel.data.spool import spool


def test_a_spool_holds_no_rows_in_memory_and_leaves_nothing_on_failure(tmp_path):
    tracemalloc.start()
    with spool(tmp_path / "rows.npz") as add:
        for index in range(200):
            add({"big": np.full((300, 500), index, np.uint8), "small": np.array([index, 0.5])})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3e6
    with np.load(tmp_path / "rows.npz") as rows:
        assert rows["big"][:, -1, -1].tolist() == rows["small"][:, 0].tolist() == list(range(200))
    with pytest.raises(KeyError), spool(tmp_path / "other.npz") as add:
        add({"rows": np.zeros(3)})
        raise KeyError
    assert [path.name for path in tmp_path.iterdir()] == ["rows.npz"]
