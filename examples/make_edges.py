"""Writes edges.caffemodel. Run it with a Python that has Caffe."""

from pathlib import Path

import numpy as np

import caffe

here = Path(__file__).parent
net = caffe.Net(str(here / "edges.prototxt"), caffe.TEST)
sobel = np.array([[-1, -2, -1], [0, 0, 0], [1, 2, 1]])
net.params["conv"][0].data[:, 0] = [sobel, sobel.T]
net.params["gain"][0].data[:] = 0.25
net.params["score"][0].data[:] = [[2, -2], [-2, 2]]
net.save(str(here / "edges.caffemodel"))
