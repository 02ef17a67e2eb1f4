"""Follow a site's links to its own files. Nothing is fetched from a network."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from bs4 import BeautifulSoup, Tag


def broken_links(site: Path) -> list[str]:
    """Each link to a file or an anchor that the `site` lacks, and each thing that a page would load from elsewhere."""
    site = site.resolve()
    pages = {path: BeautifulSoup(path.read_text("utf-8"), "html.parser") for path in sorted(site.glob("*.html"))}
    anchors = {path: {str(tag["id"]) for tag in page.select("[id]")} for path, page in pages.items()}
    return [
        f"{path.name}: {_address(tag)}"
        for path, page in pages.items()
        for tag in page.select("[href], [src]")
        if not _leads_somewhere(tag, path, anchors)
    ]


def _address(tag: Tag) -> str:
    return str(tag.get("href", tag.get("src")))


def _leads_somewhere(tag: Tag, page: Path, anchors: dict[Path, set[str]]) -> bool:
    address = urlsplit(_address(tag))
    if address.scheme or address.netloc:
        return tag.name == "a" or address.scheme == "data"
    target = (page.parent / unquote(address.path)).resolve() if address.path else page
    if address.fragment:
        return unquote(address.fragment) in anchors.get(target, ())
    return target.is_file() and target.is_relative_to(page.parent)
