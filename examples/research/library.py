"""A small library of made-up papers, on loopback. `library.yaml` describes it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

METHOD = "Cores were dried, weighed and burnt. " * 2000
PAPERS = {
    "p1": (
        "Carbon in seagrass meadows",
        "The meadows bury 138 g of carbon per square metre a year.",
        ["Sediment cores of the bay", "Sediment cores of teh bay", "Tides and silt"],
    ),
    "p2": (
        "Replanted seagrass after ten years",
        "Replanted beds bury 37 g of carbon per square metre a year.",
        ["Carbon in seagrass meadows"],
    ),
    "p3": ("Seagrass in early sea charts", "Charts mark 12 meadows that are gone.", []),
    "p4": ("Kelp as a carbon sink", "Kelp exports 43 % of its growth.", ["Tides and silt"]),
}
YEARS = {"p1": 2021, "p2": 2024, "p3": 1998, "p4": 2019}


def search(word: str) -> list[dict]:
    return [
        {"id": id, "title": title, "year": YEARS[id]}
        for id, (title, *_) in PAPERS.items()
        if word.lower() in title.lower()
    ]


def paper(id: str) -> dict:
    title, finding, cited = PAPERS[id]
    return {"id": id, "text": "\n".join([title, METHOD, finding, "References", *cited])}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/papers":
            self.answer(200, search(parse_qs(url.query).get("word", [""])[0]))
        elif (id := url.path.removeprefix("/papers/")) in PAPERS:
            self.answer(200, paper(id))
        else:
            self.answer(404, {"error": "There is no such paper."})

    def answer(self, status: int, value: object) -> None:
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def start() -> str:
    """Serve until the program ends. Returns the URL."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
