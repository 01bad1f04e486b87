"""Prints the least milliseconds that Caffe takes for one forward pass on each archive of inputs, all together.

caffe_speed.py NET.prototxt NET.caffemodel INPUTS.npz [INPUTS.npz ...]      under Caffe's Python
"""

import sys
import time

import numpy as np

import caffe

net = caffe.Net(sys.argv[1], sys.argv[2], caffe.TEST)
feeds = [dict(np.load(path)) for path in sys.argv[3:]]
times = []
for _ in range(11):
    start = time.perf_counter()
    for feed in feeds:
        for name, array in feed.items():
            net.blobs[name].reshape(*array.shape)
            net.blobs[name].data[...] = array
        net.forward()
    times.append(time.perf_counter() - start)
print(min(times) * 1e3)
