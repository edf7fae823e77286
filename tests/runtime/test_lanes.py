import onnx
import pytest

import netc_runtime

from . import mixer


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_every_size_of_batch_is_right_in_pieces_and_in_lanes(tmp_path, threads):
    model = netc_runtime.load(mixer.save(tmp_path, target="cpu", rows=4), "cpu", threads=threads)
    feeds = [mixer.batch(rows) for rows in (*range(1, 45), 1001)]
    mixer.assert_right([model.run(feed) for feed in feeds], feeds)
    assert (model.session.lane is None) == (threads == 1)
    mixer.check_threads(model, (1, 40, 90))


def test_a_model_keeps_its_weights_when_its_file_is_replaced(tmp_path):
    path = mixer.save(tmp_path, target="cpu", rows=4)
    model, proto = netc_runtime.load(path, "cpu", threads=2), onnx.load(path)
    for tensor in proto.graph.initializer:
        tensor.float_data[0] = -1
    onnx.save(proto, tmp_path / "new.onnx")
    (tmp_path / "new.onnx").replace(path)
    feeds = [mixer.batch(20, seed) for seed in range(5)]
    mixer.assert_right([model.run(feed) for feed in feeds], feeds)
