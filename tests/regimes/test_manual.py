import pytest
import test_docs


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::trellium.TrelliumWarning")
def test_the_examples_run(tmp_path, monkeypatch):
    test_docs.test_examples_run("regimes.md", tmp_path, monkeypatch)
