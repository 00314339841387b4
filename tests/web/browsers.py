"""Chromium, Node and loopback web servers, for the tests and the benchmark."""

import json
import subprocess
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

# The browser can reach 127.0.0.1 and nothing else.
FLAGS = [
    "--enable-unsafe-webgpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@contextmanager
def chromium(executable):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS)
        try:
            yield browser
        finally:
            browser.close()


@contextmanager
def serve(directory, headers=None):
    """Yields the address of a folder. `/blank` is an empty page there."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.path != "/blank":
                return super().do_GET()
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            return self.wfile.write(b"<!doctype html><link rel=icon href=data:,>")

        def end_headers(self):
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            super().end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=directory)) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def in_node(node, module, body, before="", **values):
    """What `body` returns, with the module's exports and `values` in scope. Node must then exit by itself."""
    script = f"""{before};
        Object.assign(globalThis, await import({json.dumps((module / "index.js").as_uri())}));
        const {{ {", ".join(values)} }} = {json.dumps(values)};
        console.log(JSON.stringify(await (async () => {{ {body} }})()));"""
    done = subprocess.run(
        [node, "--input-type=module"], input=script, capture_output=True, encoding="utf-8", timeout=120
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return json.loads(done.stdout)


def in_page(page, body, module="/index.js", **values):
    """The same in a browser's page."""
    function = f"""async ({{ {", ".join(values)} }}) => {{
        Object.assign(globalThis, await import({json.dumps(module)})); {body} }}"""
    return page.evaluate(function, values)


def main_thread_tasks(browser, page, action):
    """Chromium's own record of the page's tasks during `action`: (wall, CPU) milliseconds of each."""
    browser.start_tracing(page=page, categories=["disabled-by-default-devtools.timeline"])
    try:
        action()
    finally:
        events = json.loads(browser.stop_tracing())["traceEvents"]
    # The browser draws its own interface in other renderers, which have main threads too.
    [start] = [e for e in events if e["name"] == "TracingStartedInBrowser"]
    ours = [e for e in events if e["pid"] == start["args"]["data"]["frames"][0]["processId"]]
    [main] = {e["tid"] for e in ours if e.get("args", {}).get("name") == "CrRendererMain"}
    tasks = [e for e in ours if e["name"] == "RunTask" and e["tid"] == main and "tdur" in e]
    return [(task["dur"] / 1000, task["tdur"] / 1000) for task in tasks]


def npm_install(npm, directory, *packages):
    """Whether the packages could be installed, which takes a registry."""
    (directory / "package.json").write_text('{"private": true, "type": "module"}')
    options = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefer-offline", "--fetch-retries=0"]
    command = [npm, "install", "--install-links", *options, *map(str, packages)]
    try:
        return subprocess.run(command, cwd=directory, capture_output=True, timeout=120).returncode == 0
    except subprocess.TimeoutExpired:
        return False
