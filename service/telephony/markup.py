"""XML construction for TwiML and VoiceXML. Text is always escaped."""

from xml.etree.ElementTree import Element, SubElement, tostring


def add_element(
    parent: Element, tag: str, text: str | None = None, /, **attributes: object
) -> Element:
    """Append a `tag` element to `parent` and return it. `attributes` set to None are omitted."""
    xml_attributes = {name: str(value) for name, value in attributes.items() if value is not None}
    child = SubElement(parent, tag, xml_attributes)
    child.text = text
    return child


def serialize_xml(root: Element) -> bytes:
    return bytes(tostring(root, "UTF-8", xml_declaration=True))
