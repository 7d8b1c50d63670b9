"""Never write these files again: they stand for the models that users have kept.

The expected values are LIBSVM's, scikit-learn's for "class-sigmoid", and the formula's against the rest.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from svmqp.errors import InputError
from svmqp.io import load, save
from tests.io.test_own_models import rewrite

KEPT = Path(__file__).parent / "models" / "version-2"
EXPECTED = json.loads((KEPT / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("kind", EXPECTED)
def test_files_of_format_version_2_still_open(kind, tmp_path):
    expected, model = EXPECTED[kind], load(KEPT / f"{kind}.svmqp")
    np.testing.assert_allclose(model.predict(expected["rows"]), expected["predictions"], atol=1e-12)
    if "probabilities" in expected:
        np.testing.assert_allclose(
            model.predict_proba(expected["rows"]), expected["probabilities"], atol=1e-12
        )
    if "svm_type" not in expected:
        with pytest.raises(InputError, match="cannot be saved for LIBSVM"):
            save(model, tmp_path / "m", format="libsvm")
        return
    save(model, tmp_path / "m", format="libsvm")
    words = (tmp_path / "m").read_text().split()
    assert words[1] == expected["svm_type"]
    assert "probA" not in expected or float(words[words.index("probA") + 1]) == expected["probA"]


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d["calibration"].update(method="density"),
        lambda d: d["calibration"].update(parameters=d["intercepts"]),
        lambda d: d.update(calibration=[]),
        lambda d: d.update(family=3),
        lambda d: d.update(family="one_class"),
    ],
)
def test_damage_is_refused(change, tmp_path):
    rewrite(path := Path(shutil.copy(KEPT / "coupled.svmqp", tmp_path)), change)
    with pytest.raises(InputError, match="damaged"):
        load(path)
