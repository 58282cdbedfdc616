"""Loaded by every Python process that has this folder on PYTHONPATH, workers included."""

import importlib.machinery
import os
import sys


class AfterImport:
    """Calls `change(module)` once `name` is imported, so that the order of imports is kept."""

    def __init__(self, name, change):
        self.name, self.change = name, change

    def find_spec(self, name, path, target=None):
        if name != self.name:
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (load(module), self.change(module))
        return spec


def use_stand_in(module):
    import stand_in

    sys.modules["mdrl_scale.tasks"] = stand_in


def use_interruptions(module):
    import interruptions

    interruptions.install(module.Job)


def use_pretend_gpus(module):
    import pretend_gpus

    pretend_gpus.install(module)


if "MDRL_TEST_GPUS" in os.environ:
    sys.meta_path.insert(0, AfterImport("mdrl_scale.launch.devices", use_pretend_gpus))
if "MDRL_TEST_STAND_IN" in os.environ:
    sys.meta_path.insert(0, AfterImport("mdrl_scale.runtime.job", use_stand_in))
elif "MDRL_TEST_INTERRUPT" in os.environ:
    sys.meta_path.insert(0, AfterImport("mdrl_scale.runtime.job", use_interruptions))
