"""Turn a text that holds HTML, XML or Markdown into the words that a reader would see."""

import html
import re

# An end tag, or a tag that has none. "a < b", <ann@example.com> and List<int> are no markup.
_MARKUP = re.compile(r"(?i)</[a-z][\w:.-]*\s*>|<(?:br|p|hr|!doctype)\b[^<>@]*>|<img\s[^<>]*>")
_HTML = re.compile(r"(?i)<(?:html|body|div|span|p|br|a|img|table|font|ul|h\d|style)[\s/>]")
_STYLED = re.compile(r"(?i)\s(?:class|style)=")  # only HTML, whatever its tags
# A "<" that opens no tag, and a tag that is only spoken of, would swallow the words after them.
_STRAY = re.compile(r"<(?![!?]|[^<>]*>)")
_SPOKEN_OF = re.compile(r"(?i)<(script|style|svg|template|nav|footer|noscript|title|textarea)>")
_LINK = re.compile(r"!?\[([^\[\]]*)\]\((?:https?|mailto|data):[^()]*\)")  # in Markdown
_XML_ONLY = re.compile(r"<\?xml[^>]*>|<!\[CDATA\[|\]\]>")  # which a parser of HTML does not know
_UNSEEN = ("script", "style", "svg", "template", "noscript", "nav", "footer")
_INLINE = ("a", "b", "i", "u", "em", "strong", "span", "font", "sub", "sup")
_ENTITY = re.compile(r"&(?:#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z]{2,10});")
_LONG_RUN = re.compile(r"[A-Za-z0-9+/=]{60,}")


def without_markup(text: str) -> str:
    """Return the text with no tags, style sheets, scripts, menus, link targets or base64."""
    if "&" in text and not _MARKUP.search(text):  # a feed escapes its tags too
        text = _ENTITY.sub(lambda found: html.unescape(found[0]), text)
    if _MARKUP.search(text):
        text = _visible(text)
    text = _LINK.sub(r"\1", text)
    # A run with no digit may be content, such as a sequence of DNA.
    return _LONG_RUN.sub(lambda run: run[0] if run[0].isalpha() else "", text).strip()


def _visible(markup: str) -> str:
    from lxml import etree

    parser = etree.HTMLParser(
        encoding="utf-8", remove_comments=True, remove_pis=True, huge_tree=True
    )
    # A parser drops what follows the end of the page, such as a mail's next part.
    inner = re.sub(r"(?i)</(?:html|body)\s*>", " ", _XML_ONLY.sub(" ", markup))
    closed = set(re.findall(r"</(\w+)", inner.lower()))
    if not markup.startswith("<"):  # or else it is a page that was cut short
        inner = _SPOKEN_OF.sub(lambda tag: tag[0] if tag[1].lower() in closed else tag[1], inner)
    root = etree.fromstring(_STRAY.sub("&lt;", inner).encode(), parser)
    if root is None:
        return ""
    etree.strip_elements(root, *_UNSEEN, with_tail=False)
    etree.strip_tags(root, *_INLINE)  # they may stand within a word
    is_html, words = bool(_HTML.search(markup) or _STYLED.search(markup)), []
    for event, element in etree.iterwalk(root, events=("start", "end")):
        if event == "end":
            words.append(element.tail or "")
            continue
        # XML keeps content in its attributes too. HTML keeps only an image's description there.
        words += [v for k, v in element.items() if (k == "alt" if is_html else "xmlns" not in k)]
        words.append(element.text or "")
    return " ".join(" ".join(words).split())
