import argparse

import numpy as np
import torch
from recogniser import Recogniser, make_batch, train_step

parser = argparse.ArgumentParser()
parser.add_argument("--device", default="npu:0")
parser.add_argument("--iterations", type=int, default=100)
arguments = parser.parse_args()

rng, model = np.random.default_rng(0), Recogniser().to(torch.device(arguments.device))
optimizer = torch.optim.Adam(model.parameters())
for iteration in range(arguments.iterations):
    print(iteration, train_step(model, optimizer, *make_batch(rng)))
torch.save(model.state_dict(), "recogniser.pt")
