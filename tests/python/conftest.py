import pytest
from support.models import CHATML, Model
from support.package import use_checkout

use_checkout()


@pytest.fixture(scope="session")
def command(qmill):
    """The command, under a name that leaves `qmill` to the package."""
    return qmill


@pytest.fixture(scope="session")
def model_path(tmp_path_factory):
    model = Model(tokenizer="bpe", chat_template=CHATML, matrix_type="q8_0")
    return model.write(tmp_path_factory.mktemp("python") / "modèle one.gguf")
