import re
import shlex
from urllib.parse import urlsplit

import manual
import pytest
from manual import PAGES, ROOT

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# A path that starts in one of the project's folders. Others are the reader's own.
PATH = re.compile(r"(\.ci|\.github|ci|corpus|docs|harness|passes|tests|verify)/[\w./*-]*")


@each_page
def test_links_and_anchors_lead_somewhere(page):
    def leads_somewhere(link):
        target = (page.parent / link.path).resolve() if link.path else page
        return target.exists() and (not link.fragment or link.fragment in manual.anchors(target))

    links = [urlsplit(link) for link in manual.links(page)]
    assert [link.geturl() for link in links if not link.scheme and not leads_somewhere(link)] == []


@each_page
def test_the_paths_named_exist(page):
    words = {word.partition("::")[0] for span in manual.code_spans(page) for word in span.split()}
    assert [word for word in words if PATH.fullmatch(word) and not any(ROOT.glob(word))] == []


@each_page
def test_the_benchmarks_named_exist(page):
    runs = [shlex.split(span)[1:] for span in manual.code_spans(page) if span.startswith("ci/bench/run ")]
    names = {name for run in runs for name in run if name.islower()}
    assert [name for name in names if not (ROOT / "ci" / "bench" / f"{name}.py").exists()] == []


def test_the_readme_leads_to_every_page():
    readme, *pages = PAGES
    linked = {ROOT / urlsplit(link).path for link in manual.links(readme)}
    assert [page.name for page in pages if page not in linked] == []
