"""What can be recorded besides the time, which always is."""

from tunefleet.kernel_tuner.observers.ncu import NCUObserver
from tunefleet.kernel_tuner.observers.nvml import NVMLObserver
from tunefleet.kernel_tuner.observers.register import RegisterObserver

__all__ = ["NCUObserver", "NVMLObserver", "RegisterObserver"]
