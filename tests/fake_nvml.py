"""A driver for nvidia-ml-py to talk to: only the C functions are replaced, so the real bindings run."""

import ctypes

import pynvml

H100_SMALL_BATCH = {
    "name": b"NVIDIA H100 80GB HBM3",
    "rates": (100, 49),
    "PowerUsage": 355_000,
    "EnforcedPowerLimit": 700_000,
    "PowerManagementDefaultLimit": 700_000,
    "MaxClockInfo": 1980,
    "clocks": {pynvml.NVML_CLOCK_SM: 1980, pynvml.NVML_CLOCK_MEM: 2619},
    "Temperature": 45,
    "CurrentClocksEventReasons": 0,
    "PcieThroughput": 40_000,
    "gpm": {2: 77.4, 5: 3.0, 10: 37.6, 20: 10.0, 21: 20.0},
}


class Driver:
    """Each card is a dict like the one above. What it lacks is "not supported"; a card that is None is lost."""

    def __init__(self, cards):
        self.cards, self.calls, self.sampled = cards, [], None

    def function(self, name):
        name = name.removeprefix("nvml").removesuffix("_v2")
        return lambda *arguments: self.calls.append(name) or self.answer(name, *arguments) or 0

    def answer(self, name, *arguments):
        out = getattr(arguments[-1], "_obj", None) if arguments else None
        if name == "DeviceGetCount":
            out.value = len(self.cards)
        elif name == "DeviceGetHandleByIndex":
            if self.cards[arguments[0].value] is None:
                return pynvml.NVML_ERROR_GPU_IS_LOST
            ctypes.cast(arguments[1], ctypes.POINTER(ctypes.c_void_p))[0] = arguments[0].value + 1
        elif name == "GpmMetricsGet":
            for metric in out.metrics[: out.numMetrics]:
                metric.value = self.sampled["gpm"][metric.metricId]
        elif name.startswith(("Device", "GpmQuery", "GpmSampleGet")):
            card = self.cards[ctypes.cast(arguments[0], ctypes.c_void_p).value - 1]
            return self.of_card(card, name.removeprefix("DeviceGet"), arguments, out)

    def of_card(self, card, name, arguments, out):
        if name == "Name":
            arguments[1].value = card["name"]
        elif name == "UtilizationRates":
            out.gpu, out.memory = card["rates"]
        elif name == "ClockInfo" and arguments[1].value in card["clocks"]:
            out.value = card["clocks"][arguments[1].value]
        elif name == "GpmQueryDeviceSupport":
            out.isSupportedDevice = "gpm" in card
        elif name == "GpmSampleGet":
            self.sampled = card
        elif name in card:
            out.value = card[name]
        else:
            return pynvml.NVML_ERROR_NOT_SUPPORTED


def install(assign, *cards):
    driver = Driver(cards)
    assign(pynvml, "_LoadNvmlLibrary", lambda: None)
    assign(pynvml, "_nvmlGetFunctionPointer", driver.function)
    return driver
