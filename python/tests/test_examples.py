import runpy
from pathlib import Path

import nbformat
from nbclient import NotebookClient

CHECKOUT = Path(__file__).parents[2]


def test_the_notebook_runs():
    notebook = nbformat.read(CHECKOUT / "docs/python.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300).execute()
    assert "srcdoc" in notebook.cells[-1].outputs[-1].data["text/html"]


def test_optuna_searches(capsys):
    runpy.run_path(str(CHECKOUT / "python/examples/optuna_searcher.py"), run_name="__main__")
    assert "verified=True" in capsys.readouterr().out
