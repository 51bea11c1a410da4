import argparse

import numpy as np
import paddle
from recogniser import Recogniser, make_batch, train_step

parser = argparse.ArgumentParser()
parser.add_argument("--iterations", type=int, default=100)
arguments = parser.parse_args()

rng, model = np.random.default_rng(0), Recogniser()
optimizer = paddle.optimizer.Adam(1e-3, parameters=model.parameters())
for iteration in range(arguments.iterations):
    print(iteration, train_step(model, optimizer, *make_batch(rng)))
paddle.save(model.state_dict(), "recogniser.pdparams")
