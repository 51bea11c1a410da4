"""PyTorch, with CUDA as `gpu` and `torch_npu` as `npu`."""
