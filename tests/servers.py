"""Loopback stand-ins for the Hugging Face Hub and for ZeroGPU's scheduler."""

import hashlib
import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from dllm_tts.catalogue import RELEASES

# `spaces` looks up things that a CPU build of torch lacks.
AS_IF_CUDA = """
import torch
if not torch.version.cuda:
    torch.version.cuda, torch._C._cuda_init, torch.cuda._is_in_bad_fork = "12.8", None, bool
import spaces
"""


@contextmanager
def serve(answer):
    """`answer(path, body)` gives a status, headers and content. The server lists what it was asked."""

    class Handler(BaseHTTPRequestHandler):
        def reply(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            served.requests.append((self.path, body))
            status, headers, content = answer(self.path, body)
            content = content if isinstance(content, bytes) else json.dumps(content).encode()
            self.send_response(status)
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_HEAD = do_POST = reply

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        served = SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", requests=[])
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield served
        finally:
            server.shutdown()


def hub(folders):
    """Serves each folder as its model's pinned revision, and nothing else."""

    def answer(path, _):
        for name, folder in folders.items():
            release = RELEASES[name]
            if file := path.partition(f"/{release.repository}/resolve/{release.revision}/")[2]:
                content = (folder / file).read_bytes()
                return 200, {"X-Repo-Commit": release.revision, "ETag": hashlib.sha256(content).hexdigest()}, content
        return 403, {}, {}

    return serve(answer)


def scheduler():
    granted = {"idle": True, "nvidiaIndex": 0, "nvidiaUUID": "GPU-0", "allowToken": "token"}
    return serve(lambda path, body: (200, {"Content-Type": "application/json"}, granted))
