"""Impute and sample a table of numbers and categories.

A tenth of the cells of the wine data are hidden. The model imputes them, and then draws new wines
of one cultivar.
"""

import numpy as np
from sklearn.datasets import load_wine

from tfnpca import NeuralPCA

wine = load_wine(as_frame=True)
complete = wine.data.assign(cultivar=wine.target_names[wine.target])
is_hidden = np.random.default_rng(0).random(complete.shape) < 0.1
incomplete = complete.mask(is_hidden)

model = NeuralPCA(n_components=2, missing="impute", categorical="auto", random_state=0)
model.fit(incomplete)
imputed = model.impute(incomplete)

numeric = wine.data.columns
with_means = incomplete[numeric].fillna(incomplete[numeric].mean())
for name, table in (("column means", with_means), ("NeuralPCA", imputed[numeric])):
    errors = ((table - wine.data) / wine.data.std()).where(incomplete[numeric].isna())
    print(f"RMSE of {name}: {np.sqrt(np.nanmean(errors**2)):.2f} standard deviations")

is_right = imputed["cultivar"] == complete["cultivar"]
accuracy = is_right[incomplete["cultivar"].isna()].mean()
print(f"Accuracy of imputed cultivars: {accuracy:.2f}")

samples = model.sample(5, given={"cultivar": "class_2"})
print(samples[["cultivar", "alcohol", "flavanoids", "proline"]])
