"""Monitor a process, and find the sensor behind an alarm.

The model learns from normal operation only. Later one sensor gets an offset that keeps it near its
usual range, so the fault shows only in how the sensors relate to each other.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from tfnpca import NeuralPCA, plot

ALARM_LIMIT = 0.01  # the share of normal rows that may raise an alarm
FAULT_START = "2025-03-13"


def read_sensors(start: str, hours: int, seed: int) -> pd.DataFrame:
    """Simulates five sensors, which all follow the plant's load and the outside air."""
    rng = np.random.default_rng(seed)
    load, air = rng.uniform(-2, 2, (2, hours))
    sensors = pd.DataFrame(
        {
            "flow": 3 * load,
            "speed": np.tanh(load),
            "heat": load**2 + air / 2,
            "intake": air,
            "exhaust": load * air,
        },
        index=pd.date_range(start, periods=hours, freq="h"),
    )
    return sensors + rng.normal(0, 0.05, sensors.shape)


history = read_sensors("2025-01-01", hours=1400, seed=0)
model = NeuralPCA(n_components=2, standardize=True, random_state=0).fit(history)
model.set_output(transform="pandas")

recent = read_sensors("2025-03-01", hours=400, seed=1)
is_faulty = recent.index >= FAULT_START
recent.loc[is_faulty, "speed"] -= 0.8

is_alarm = model.p_values(recent) < ALARM_LIMIT
print(f"Alarm rate before the fault: {is_alarm[~is_faulty].mean():.2f}")
print(f"Alarm rate during the fault: {is_alarm[is_faulty].mean():.2f}")

contributions = model.contributions(recent[is_alarm])
print(f"Largest contribution: {contributions.mean().idxmax()}")

figure, (upper, lower) = plt.subplots(2, figsize=(9, 6), layout="constrained")
plot.monitor(model, recent, limit=ALARM_LIMIT, ax=upper)
plot.contributions(model, recent[is_alarm], ax=lower)
figure.savefig("monitoring.png")
print("Wrote monitoring.png")
