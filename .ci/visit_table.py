"""Start `chinese-ten play` on loopback, and fetch the page and its script."""

import subprocess
import sys
import urllib.parse
import urllib.request

command = [sys.argv[1], "play", "--no-browser", "--port", "0"]
with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
    try:
        address = server.stdout.readline().strip()
        assert urllib.parse.urlsplit(address).hostname in ("127.0.0.1", "localhost"), address
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for path in ("", "js/main.js"):
            with direct.open(urllib.parse.urljoin(address, path), timeout=60) as reply:
                assert reply.read(), path
        print("the table is served")
    finally:
        server.terminate()
