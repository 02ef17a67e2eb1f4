"""The book: the real one, built once, and a small one that is given one fault at a time."""

import ast
import base64
import io
import os
import re
import shutil
from inspect import ismodule
from pkgutil import resolve_name

import jupytext
import nbformat
import numpy as np
import pytest
import yaml
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from PIL import Image
from playwright.sync_api import sync_playwright

import ritzlib as rl
from notebooks.tools.book.build import SITE, BookError, main, write_book
from notebooks.tools.book.check import broken_links
from notebooks.tools.execution import KERNEL, ROOT, digest, sources

pytestmark = pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")  # within Sphinx and its theme

CHAPTERS = sorted(path.stem for path in ROOT.glob("notebooks/[0-9][0-9]_*.py"))
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
PHONE, LAPTOP = 390, 1280  # their widths in pixels
SCREEN = 30  # lines
CLIPPED = """(mayScroll) => {
    const article = document.querySelector("article.bd-article");
    const hides = (overflow) => ["hidden", "clip"].includes(overflow);
    const cut = (element) => {
        const style = getComputedStyle(element);
        const wide = element.scrollWidth > element.clientWidth + 1;
        const tall = element.scrollHeight > element.clientHeight + 2;
        const isPage = element === article || element === document.documentElement;
        const mustFit = !mayScroll || element.matches(".cell_output pre");
        const cutsOff = isPage || hides(style.overflowX) || (mustFit && style.overflowX !== "visible");
        return (wide && cutsOff) || (tall && hides(style.overflowY))
            || element.getBoundingClientRect().left < 0;
    };
    const elements = [document.documentElement, article, ...article.querySelectorAll(":not(.MathJax *), .math")];
    return elements.filter(cut).map((element) => `<${element.localName}> ${element.textContent.trim().slice(0, 60)}`);
}"""
CROWDED = """() => {
    const padding = (cell, side) => parseFloat(getComputedStyle(cell)[side]);
    const touches = (cell) => padding(cell.previousElementSibling, "paddingRight") + padding(cell, "paddingLeft") < 12;
    const crowded = (table) => [...table.querySelectorAll(":is(th, td) + :is(th, td)")].some(touches);
    return [...document.querySelectorAll("article table")].filter(crowded).map((t) => t.textContent.slice(0, 60));
}"""
UNRENDERED = r"""() => {
    const article = document.querySelector("article.bd-article").cloneNode(true);
    const failed = (formula) =>
        !formula.querySelector(".MathJax .math") || formula.querySelector(".noError, .merror, [mathcolor=red]");
    const formulas = [...article.querySelectorAll(".math.notranslate")].filter(failed).map((f) => f.textContent);
    article.querySelectorAll(".math, pre, code").forEach((element) => element.remove());
    return [...formulas, ...(article.textContent.match(/(\$|\\[a-zA-Z(\[]).{0,40}/g) ?? [])];
}"""
TYPESET = "() => window.MathJax && new Promise((done) => MathJax.Hub.Register.StartupHook('End', () => done()))"


def read(site, name):
    return BeautifulSoup((site / f"{name}.html").read_text("utf-8"), "html.parser")


@pytest.fixture(scope="module")
def book():
    """What `make html` writes, and where it writes it."""
    main()
    return SITE


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, BROWSERS)), None)
    if program is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop("no browser: install Chromium, or give the path of Chromium or Chrome in the variable CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program).new_context(offline=True)


def flaws(browser, path):
    """What a reader of this page would miss, with every fold open.

    On a laptop nothing may need scrolling sideways. On a phone code, tables and formulas may, but not printed text.
    """
    failed = []
    with browser.new_page() as tab:
        tab.on("requestfailed", lambda request: failed.append(request.url))
        tab.goto(path.as_uri())
        tab.evaluate("document.querySelectorAll('article details').forEach((fold) => fold.open = true)")
        tab.add_style_tag(content="* { transition: none !important }")  # or a sidebar would be measured as it slides
        tab.evaluate(TYPESET)
        found = [f"not loaded: {url}" for url in failed if url != "about:blank"]  # MathJax's own probe for fonts
        found += [f"unrendered: {formula}" for formula in tab.evaluate(UNRENDERED)]
        for width in (PHONE, LAPTOP):
            tab.set_viewport_size({"width": width, "height": 800})
            found += [f"clipped at {width}: {element}" for element in tab.evaluate(CLIPPED, width == PHONE)]
            found += [f"crowded at {width}: {table}" for table in tab.evaluate(CROWDED)]
    return found


def test_no_page_has_clipped_content_a_crowded_table_or_an_unrendered_formula(browser, book):
    pages = sorted(set(book.glob("*.html")) - {book / "search.html"})
    assert len(pages) > len(CHAPTERS)
    assert [f"{page.name}: {flaw}" for page in pages for flaw in flaws(browser, page)] == []


@pytest.mark.parametrize("width", [PHONE, LAPTOP])
def test_a_button_opens_the_contents_of_a_page(browser, book, width):
    with browser.new_page() as tab:
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto((book / "cite.html").as_uri())
        tab.click(".secondary-toggle:visible")
        tab.click("dialog a[href='#the-software']")


def test_a_tap_on_a_figure_opens_it_at_full_size(browser, book):
    with browser.new_page() as tab:
        tab.set_viewport_size({"width": PHONE, "height": 800})
        tab.goto((book / "04_cube.html").as_uri())
        image = tab.locator("article figure img").first
        address = image.evaluate("(image) => image.src")
        image.click()
        tab.wait_for_url(address)


def test_every_image_links_to_its_file(book):
    images = [image for page in book.glob("*.html") for image in read(book, page.stem).select("article img")]
    assert images and [image["src"] for image in images if image.parent.get("href") != image["src"]] == []


def test_the_search_finds_a_chapter_without_a_server(browser, book):
    with browser.new_page() as tab:
        tab.goto((book / "search.html").as_uri() + "?q=drum")
        tab.wait_for_selector("#search-results a[href^='09_drums.html']")


def test_next_leads_through_every_chapter_under_its_own_title(book):
    visited, page = [], read(book, "index")
    while link := page.select_one("a.right-next"):
        visited.append(link["href"].removesuffix(".html"))
        page = read(book, visited[-1])
        assert page.select_one("a.left-prev") and "_" not in page.title.text
    assert sorted(visited[: len(CHAPTERS)]) == CHAPTERS


def test_every_claim_links_to_a_section(book):
    tables = read(book, "00_overview").select(".cell_output table")
    claims = [row for table in tables if "Verdict" in table.thead.text.title() for row in table.select("tbody tr")]
    assert claims and [row.text for row in claims if not row.select("a[href*='.html#']")] == []


@pytest.mark.parametrize("chapter", CHAPTERS)
def test_every_figure_has_a_caption_and_alt_text(book, chapter):
    page = read(book, chapter)
    assert page.select(".cell_output img") == page.select(".cell_output figure:has(figcaption) img")
    assert all(" " in image["alt"] for image in page.select("article img"))  # by default, alt is the file's name


def test_the_reference_has_the_public_names_and_their_parameters(book):
    page = read(book, "library")
    assert [name for name in rl.__all__ if not page.find(id=f"ritzlib.{name}")] == ["__version__"]
    assert "problem" in [name.text for name in page.find(id="ritzlib.solve").parent.select(".field-list strong")]
    assert read(book, "helpers").find(id="ritzlib.compendium.study.Study.runs")


@pytest.mark.parametrize("page", ["library", "helpers"])
def test_the_reference_takes_no_sentence_for_a_type(book, page):
    """Napoleon splits a property's first line at a colon, and shows what comes before it as the type."""
    typed = [entry for entry in read(book, page).select("dl.property") if entry.select(".field-list")]
    assert [entry.dt["id"] for entry in typed] == []


def used_names(source):
    """The full names of the project's functions, classes and constants that a notebook's `source` takes from it."""
    nodes = list(ast.walk(ast.parse(source)))
    imported = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            imported |= {alias.asname or alias.name: f"{node.module}.{alias.name}" for alias in node.names}
    ours = {name: path for name, path in imported.items() if path.split(".")[0] in ("ritzlib", "notebooks", "tests")}
    modules = {name: path for name, path in ours.items() if ismodule(resolve_name(path))}
    used = {path for name, path in ours.items() if name not in modules}
    for node in nodes:
        if isinstance(node, ast.Attribute) and (owner := ast.unparse(node.value)) in modules:
            used.add(f"{modules[owner]}.{node.attr}")
    return used


def test_the_used_names_are_those_imported_and_those_read_from_a_module():
    source = (
        "import numpy as np, ritzlib as rl\nfrom ritzlib import testbed, Box as B\nrl.Ball(np.pi).dim, testbed.plot"
    )
    assert used_names(source) == {"ritzlib.Box", "ritzlib.Ball", "ritzlib.testbed.plot"}


def test_the_notebooks_use_only_names_that_the_reference_documents(book):
    documented = {entry["id"] for page in ("library", "helpers") for entry in read(book, page).select("dt[id]")}
    undocumented = []
    for source in sources():
        undocumented += [f"{source.name}: {name}" for name in used_names(source.read_text("utf-8")) - documented]
    assert sorted(undocumented) == []


@pytest.mark.parametrize("source", sources(), ids=lambda path: path.stem)
def test_no_code_cell_is_longer_than_a_screen(source):
    cells = [cell.source.splitlines() for cell in jupytext.read(source).cells if cell.cell_type == "code"]
    assert [lines[0] for lines in cells if len(lines) > SCREEN] == []


def test_the_bibtex_says_what_the_citation_file_says():
    software = yaml.safe_load((ROOT / "CITATION.cff").read_text("utf-8"))
    (paper,) = software["references"]
    entries = re.findall(r"^@(\w+)\{\w+,\n(.*?)^\}", (ROOT / "notebooks/cite.md").read_text("utf-8"), re.M | re.S)
    bibtex = {kind: dict(re.findall(r"(\w+) *= \{(.*)\},", fields)) for kind, fields in entries}
    assert bibtex.pop("article") == {
        "title": f"{{{paper['title']}}}",
        "author": " and ".join(f"{author['family-names']}, {author['given-names']}" for author in paper["authors"]),
        "pages": str(paper["start"]),
        **{key: str(paper[key]) for key in paper.keys() - {"type", "title", "authors", "start"}},
    }
    assert bibtex.pop("software") == {
        "title": f"{{{software['title']}}}",
        "author": " and ".join(f"{{{author['name']}}}" for author in software["authors"]),
        "year": str(software["date-released"].year),
        **{key: software[key] for key in ("version", "license", "doi") if key in software},
    }


def write_chapter(root, name, *cells):
    notebook = new_notebook(cells=[new_markdown_cell(cell) if isinstance(cell, str) else cell for cell in cells])
    jupytext.write(notebook, root / f"notebooks/{name}.py", fmt="py:percent")
    notebook.metadata = {"kernelspec": KERNEL, "built_from": digest(notebook)}
    nbformat.write(notebook, root / f"notebooks/{name}.ipynb")


def code(*outputs, count=1, tags=()):
    return new_code_cell("pass", execution_count=count, outputs=list(outputs), metadata={"tags": list(tags)})


def shown(data, metadata=None):
    return new_output("display_data", data, metadata=metadata or {})


def picture(color):
    file = io.BytesIO()
    Image.new("RGB", (900, 20), color).save(file, "png")
    return file.getvalue()


def figure(color, caption):
    image = shown({"image/png": base64.b64encode(picture(color)).decode()}, {"image/png": {"alt": caption}})
    return image, shown({"text/markdown": f"*{caption}*"}, {"caption": True})


@pytest.fixture
def project(tmp_path):
    """A book of two chapters. A test writes the overview."""
    for name in ("README.md", "data/README.md", "ritzlib/README.md", "ritzlib/a.py", "notebooks/index.md"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("# Title\n\n## A part\n")
    for name in ("conf.py", "book.css"):
        shutil.copy(ROOT / "notebooks" / name, tmp_path / "notebooks")
    contents = "# Book\n```{toctree}\n00_overview\n01_one\nreadme\ncode\ndata\n```"
    (tmp_path / "notebooks/index.md").write_text(contents)
    write_chapter(tmp_path, "01_one", "# One", "## Figure 1: vary ε", "## Figure 1: vary λ", "## The rate $n^{-1}$")
    return tmp_path


def test_jupyters_links_tags_and_captions_carry_over(project):
    (project / "data/a.png").write_bytes(picture("green"))
    table = "| claim |\n| :-- |\n| [a](01_one.ipynb#Figure-1%3A-vary-%CE%BB) |"
    write_chapter(
        project,
        "00_overview",
        "# Claims\n[a](01_one.ipynb#Figure-1:-vary-ε) [a](01_one.ipynb#The-rate-$n^{-1}$) [a](#The-end)",
        "[a](../data/README.md#a-part) [a](../ritzlib/) [a](../ritzlib/a.py) ![A green bar](../data/a.png)",
        code(count=1, tags=["setup"]),
        code(new_output("stream", text="checked"), count=2, tags=["nbval-check-output"]),
        code(*figure("red", 'Red: "λ₁"'), *figure("blue", "Blue"), shown({"text/markdown": table}), count=3),
        "## The end",
    )
    write_book(project / "html", project)
    page = read(project / "html", "00_overview").article
    first, second, third = (section["id"] for section in read(project / "html", "01_one").select("section section"))
    assert [link["href"] for link in page.find_all("a", string="a")] == [
        *(f"01_one.html#{first}", f"01_one.html#{third}", "00_overview.html#the-end"),
        *("data.html#a-part", "code.html", "files/ritzlib/a.py", f"01_one.html#{second}"),
    ]
    assert [len(cell.select("details:not([open]) .cell_input")) for cell in page.select(".cell")] == [1, 1, 0]
    assert page.select_one(".cell_output .stream") and not page.select("details .cell_output")
    assert [image["alt"] for image in page.select("img")] == ["A green bar", 'Red: "λ₁"', "Blue"]
    assert [caption.text for caption in page.select("figcaption em")] == ["Red: “λ₁”", "Blue"]


@pytest.mark.parametrize(
    ("cell", "fault"),
    [(code(count=None), "unexecuted"), (code(new_output("error", ename="E", evalue="", traceback=[])), "failed")],
)
def test_a_notebook_that_did_not_run_is_refused(project, cell, fault):
    write_chapter(project, "00_overview", "# Claims", cell)
    with pytest.raises(BookError, match=f"00_overview.ipynb: {fault}"):
        write_book(project / "html", project)


def test_a_stale_notebook_is_refused(project):
    write_chapter(project, "00_overview", "# Claims")
    (project / "notebooks/00_overview.py").write_text("# %%\nnew = 1\n")
    with pytest.raises(BookError, match="00_overview.ipynb: stale"):
        write_book(project / "html", project)


def test_warnings_are_errors_and_nothing_is_published(project, capsys):
    write_chapter(project, "00_overview", "# Claims\n[a](01_one.ipynb#Gone) [a](../gone.py)")
    write_chapter(project, "02_forgotten", "# Two")
    with pytest.raises(BookError, match="warnings"):
        write_book(project / "html", project)
    warnings = capsys.readouterr().err
    assert "#Gone names no heading" in warnings and "gone.py names no file" in warnings
    assert re.search("02_forgotten.*isn't included", warnings) and not (project / "html").exists()


def test_a_broken_link_in_raw_html_is_refused(project):
    write_chapter(project, "00_overview", '# Claims\n<a href="01_one.ipynb">a</a>')
    with pytest.raises(BookError, match="00_overview.html: 01_one.ipynb"):
        write_book(project / "html", project)


def test_the_link_check_finds_missing_files_missing_anchors_and_remote_scripts(tmp_path):
    links = ["b.html", "b.html#here", "#top", "https://example.org/", "gone.html", "b.html#gone", "#here"]
    body = "".join(f'<a href="{link}">a</a>' for link in links)
    (tmp_path / "a.html").write_text(f'<p id="top">{body}<script src="https://example.org/a.js"></script>')
    (tmp_path / "b.html").write_text('<p id="here">')
    assert broken_links(tmp_path) == [f"a.html: {link}" for link in [*links[4:], "https://example.org/a.js"]]


def test_the_browser_finds_what_a_laptop_must_scroll_and_what_the_theme_alone_gets_wrong(browser, project):
    result = rl.Result(np.ones(2), np.full(2, 1e-3), None)
    outputs = new_output("stream", text="A long sentence. " * 20), shown({"text/html": result._repr_html_()})
    write_chapter(project, "00_overview", "# Sound", f"```python\n{'x' * 120}\n```", code(*outputs))
    wide = " + ".join(f"x_{{{i}}}" for i in range(60))
    table = "\n".join("|" + cell * 40 for cell in ("column|", ":--|", "1.2345|"))
    write_chapter(project, "01_one", f"# Wide\n${wide}$ and $${wide}$$", table)
    write_book(project / "html", project)

    def kinds(page):
        return [flaw.partition(":")[0] for flaw in flaws(browser, project / f"html/{page}.html")]

    assert kinds("00_overview") == []
    assert kinds("01_one") == ["clipped at 1280"] * 3
    (project / "html/_static/book.css").write_text("")
    assert kinds("00_overview") == ["clipped at 390", "crowded at 390", *["clipped at 1280"] * 2, "crowded at 1280"]


def test_the_browser_finds_hidden_content_and_unrendered_formulas(browser, project):
    write_chapter(project, "00_overview", "# Sound\n$x_1$ and $$x_2$$", code(*figure("red", "A red bar")))
    hidden = '<div style="overflow: hidden"><p style="width: 500px">hidden</p></div>'
    write_chapter(project, "01_one", "# Flawed\n$\\nosuch$, $x^1^2$ and $open", hidden)
    write_book(project / "html", project)
    assert flaws(browser, project / "html/00_overview.html") == []
    found = flaws(browser, project / "html/01_one.html")
    assert [flaw.partition(":")[0] for flaw in found] == ["unrendered"] * 3 + ["clipped at 390"]
    shutil.rmtree(project / "html/_static/mathjax")
    found = flaws(browser, project / "html/00_overview.html")
    assert [flaw.partition(":")[0] for flaw in found[:3]] == ["not loaded", "unrendered", "unrendered"]
