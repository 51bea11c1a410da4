"""Find out which PaddlePaddle, MindSpore, PyTorch and TensorFlow ops really work on your CPU, GPU or NPU.

PYTEST_DONT_REWRITE
"""

__version__ = "0.1.0"

# With this, a conftest can say `pytest_plugins = ["pytest_devcompat"]`.
pytest_plugins = ["pytest_devcompat.plugin"]
