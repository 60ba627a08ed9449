"""A real nginx on loopback, with `deploy/nginx.conf` and fixed addresses for Docker's names."""

import re
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2

from harness.servers import Server, find_free_port, wait_until

CONFIG = Path(__file__).parents[2] / "deploy" / "nginx.conf"
STREAM_MODULE = Path("/usr/lib/nginx/modules/ngx_stream_module.so")  # Debian builds it apart


def build_config(upstream_ports, listen_ports):
    """Return the configuration. Both arguments are keyed by the port in `CONFIG`."""

    def list_servers(match):
        ports = upstream_ports[int(match[1])]
        return " ".join(f"server 127.0.0.1:{port}{match[2]};" for port in ports)

    text = re.sub(r"server callrouter:(\d+) resolve(.*);", list_servers, CONFIG.read_text())
    text = re.sub(r"listen (\d+)", lambda m: f"listen 127.0.0.1:{listen_ports[int(m[1])]}", text)
    text = re.sub(r"resolver .*", "", text)
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    text = text.replace("http {", "http {" + "".join(f"{kind}_temp_path tmp;" for kind in kinds))
    module = f"load_module {STREAM_MODULE};" if STREAM_MODULE.exists() else ""
    return f"{module} daemon off; pid nginx.pid;\n{text}"


@contextmanager
def run_nginx(directory, replicas):
    """Yield a `Server` whose clients reach `replicas` through nginx."""
    listen_ports = {8000: find_free_port(), 9092: find_free_port()}
    upstream_ports = {
        8000: [httpx2.URL(replica.url).port for replica in replicas],
        9092: [replica.audiosocket_port for replica in replicas],
    }
    (directory / "nginx.conf").write_text(build_config(upstream_ports, listen_ports))
    executable = shutil.which("nginx") or "/usr/sbin/nginx"
    process = subprocess.Popen([executable, "-e", "stderr", "-p", directory, "-c", "nginx.conf"])
    balancer = Server(directory).connect(f"http://127.0.0.1:{listen_ports[8000]}")
    balancer.audiosocket_port = listen_ports[9092]

    def is_serving():
        assert process.poll() is None, "nginx did not start"
        with suppress(httpx2.ConnectError):
            return balancer.ivr.get("/healthz").is_success

    try:
        wait_until(is_serving)
        yield balancer
    finally:
        process.terminate()
        process.wait()
