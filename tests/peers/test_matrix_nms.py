"""Matrix NMS against Paddle's own operator."""

import numpy as np
import pytest
from detection_scores import clustered_candidates, our_nms

paddle = pytest.importorskip("paddle", reason="paddlepaddle is not installed for this Python")

SIDE = 512


@pytest.mark.parametrize("add_pixel", [False, True])
@pytest.mark.parametrize(
    ("sigma", "top", "keep", "duplicates"),
    [(None, 0, 100, 0), (2.0, 0, 100, 0), (None, 20, 1000, 0), (None, 0, 5000, 40)],
)
def test_matrix_nms(tmp_path, add_pixel, sigma, top, keep, duplicates):
    candidates = clustered_candidates(np.random.default_rng(keep), 600, 4)
    candidates[:duplicates, :4] = candidates[-1, :4]
    keys = {"top": top, "keep": keep, "add_pixel": add_pixel, "sigma": sigma}
    ours = our_nms(tmp_path, candidates, SIDE, kind="matrix", min_score=0.01, **keys)
    theirs = paddle.vision.ops.matrix_nms(
        paddle.to_tensor(candidates[None, :, :4] * SIDE),
        paddle.to_tensor(candidates[:, 4:].T[None].copy()),
        score_threshold=0.01,
        post_threshold=0.01,
        nms_top_k=top or -1,
        keep_top_k=keep,
        use_gaussian=sigma is not None,
        gaussian_sigma=sigma or 2.0,
        background_label=-1,
        normalized=not add_pixel,
    )[0].numpy()
    assert len(theirs) >= 50
    assert not np.isin(theirs[:, 1], candidates[:, 4:]).all(), "nothing decayed"
    np.testing.assert_allclose(ours[:, 4], theirs[:, 1], rtol=1e-6)
    # Equal scores come in any order.
    boxes = np.column_stack([theirs[:, 2:].clip(0, SIDE), theirs[:, 0]])
    assert sorted(np.delete(ours, 4, axis=1).tolist()) == sorted(boxes.tolist())
