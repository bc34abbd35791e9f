"""Our candidates for a cfg and its weights, against those of OpenCV's Darknet reader."""

import cv2
import h5py
import numpy as np
from torch_models import run


def errors_against_opencv(weights, height, width, for_opencv=None):
    """The worst relative error of a corner, and of a score."""
    cfg, probe = weights.with_suffix(".cfg"), weights.with_suffix(".probe.h5")
    run("tests/darknet_probe", cfg, weights, height, width, probe)
    with h5py.File(probe) as out:
        ours = out["candidates"][0]
    channel, y, x = np.indices((3, height, width))
    # OpenCV would zero the scores below 0.2.
    keeping = weights.with_suffix(".opencv.cfg")
    keeping.write_text(cfg.read_text().replace("[yolo]", "[yolo]\nthresh=0"))
    net = cv2.dnn.readNetFromDarknet(str(keeping), str(for_opencv or weights))
    net.setInput((((7 * x + 13 * y + 29 * channel) % 256) / 255).astype(np.float32)[None])
    theirs = np.concatenate(net.forward(net.getUnconnectedOutLayersNames()))
    centres, halves = theirs[:, :2], theirs[:, 2:4] / 2
    corners = np.hstack([centres - halves, centres + halves])
    scores = ours[:, 4:] / theirs[:, 5:] - 1
    boxes = (ours[:, :4] - corners) / (1 + np.abs(corners))
    return np.abs(boxes).max(), np.abs(scores).max()
