"""Prints the median milliseconds of Caffe's own forward pass. `engine_speed.py` runs it under Caffe's Python."""

import statistics
import sys
import time

import numpy as np

import caffe

net = caffe.Net(sys.argv[1], sys.argv[2], caffe.TEST)
for name, array in np.load(sys.argv[3]).items():
    net.blobs[name].reshape(*array.shape)
    net.blobs[name].data[...] = array
times = []
for _ in range(11):
    start = time.perf_counter()
    net.forward()
    times.append(time.perf_counter() - start)
print(statistics.median(times) * 1e3)
