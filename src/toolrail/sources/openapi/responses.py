"""What an operation says that it answers. Only a dry run asks, so loading does not pay for it."""

from toolrail.core.result import Json
from toolrail.runners.http.bodies import essence, is_json
from toolrail.sources.openapi.conversion import Converter
from toolrail.sources.openapi.document import MALFORMED, Unsupported
from toolrail.sources.openapi.operations import Operation
from toolrail.sources.openapi.schemas import Schemas


def success_schema(operation: Operation) -> Json | None:
    """Of the first 2xx response, else the default one. A flaw there only costs the example."""
    document = operation.document
    try:
        responses = {str(key): item for key, item in operation.spec["responses"].items()}
        status = min((key for key in responses if key.startswith("2")), default="default")
        content = document.follow(responses[status])["content"]
        media_type = min(content, key=lambda each: not is_json(each))
        if not is_json(media_type) and essence(media_type) != "*/*":
            return {"type": "string"}
        schemas = Schemas(document, hidden_by="writeOnly")
        return Converter(schemas).standalone(content[media_type]["schema"])
    except (Unsupported, *MALFORMED):
        return None
