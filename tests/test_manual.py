import inspect
import re

import pytest

import lexmill
import manual

every_page = pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)


@every_page
def test_the_code_runs(page, tmp_path):
    manual.run_page(page, tmp_path, heavy=False)


@every_page
def test_the_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!http|#)([^)#\s]+)", re.sub(r"(?s)```.*?```", "", page.read_text("utf-8"))
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", lexmill.__all__)
def test_editors_can_read_every_signature(name):
    value = getattr(lexmill, name)
    public = [member for own, member in inspect.getmembers(value) if not own.startswith("_")]
    for function in (getattr(member, "__func__", member) for member in [value, *public]):
        if inspect.isfunction(function) and function.__module__.startswith("lexmill"):
            assert inspect.signature(function).return_annotation is not inspect.Signature.empty


def test_from_raw_text_to_vectors_to_entities(tmp_path):
    manual.write_inputs(tmp_path)
    assert "queen" in manual.run_example("neighbours.py", tmp_path, "corpus.txt", "out", "king")
    assert (tmp_path / "out" / "words.png").read_bytes().startswith(b"\x89PNG")
    inputs = ["train.conll", "out/vectors.lexmill", "Zork flew to Quux Bay."]
    found = manual.run_example("entities.py", tmp_path, *inputs).splitlines()
    assert [line.split()[:3] for line in found] == [["PER", "0", "4"], ["LOC", "13", "21"]]
