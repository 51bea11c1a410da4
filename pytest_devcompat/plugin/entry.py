"""The entry point. It names the plugin as a conftest would, so that doing both loads it once."""

pytest_plugins = ["pytest_devcompat.plugin"]
