import pytest

import manual

HEAVY_PAGES = [
    page for page in manual.PAGES if any(map(manual.HEAVY.search, manual.blocks(page, "python")))
]


@pytest.mark.parametrize("page", HEAVY_PAGES, ids=lambda page: page.name)
def test_the_code_runs(page, tmp_path):
    manual.run_page(page, tmp_path, heavy=True)
