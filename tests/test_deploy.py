import contextlib
import json
import math
import subprocess
from pathlib import Path

import kubernetes_validate
import pytest
import yaml
from PIL import Image

from tests.helpers.bundles import SMALL
from tests.helpers.client import PHOTO, batch, steady_traffic
from tests.helpers.pictures import saved
from tests.helpers.servers import (
    client_for,
    eventually,
    free_port,
    metric,
    program,
    running,
    serving,
    serving_here,
)

ROOT = Path(__file__).parent.parent
DEPLOY = ROOT / "deploy"


def test_alert_rules():
    for arguments in ("check config prometheus.yml", "test rules alerts.test.yml"):
        command = [program("promtool"), *arguments.split()]
        result = subprocess.run(command, cwd=DEPLOY / "prometheus", capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def test_every_dashboard_query_has_data_in_a_real_prometheus(client, real_data, tmp_path):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"]["scrape_interval"] = "500ms"
    config["rule_files"] = [str(DEPLOY / "prometheus/alerts.yml")]
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [client.base_url.netloc.decode()]
    (tmp_path / "prometheus.yml").write_text(yaml.dump(config))
    port = free_port()
    command = [program("prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
    command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"]
    panels = json.loads((DEPLOY / "grafana/dashboards/riceleaf.json").read_text())["panels"]
    waiting = [target["expr"] for panel in panels for target in panel["targets"]]
    photos = [path.read_bytes() for path in sorted(real_data.glob("data/originals/sethy*"))]
    photos += [saved(Image.new("RGB", (64, 64))), b"text"]

    def has_data(query):
        asked = {"query": query.replace("$__rate_interval", "1m")}
        series = prometheus.get("/api/v1/query", params=asked).json()["data"]["result"]
        return any(math.isfinite(float(each["value"][1])) for each in series)

    def all_have_data():
        client.post("/predict/batch", files=[("files", photo) for photo in photos])
        waiting[:] = [query for query in waiting if not has_data(query)]
        return not waiting

    with running(command, port, "/-/ready", cwd=tmp_path) as prometheus:
        assert eventually(all_have_data)


@contextlib.contextmanager
def behind_nginx(folder, ports, prefix=False):
    """Our file in front of replicas on `ports`. Nothing can be written where it would spool."""
    front, site = free_port(), (DEPLOY / "nginx/riceleaf.conf").read_text()
    for documented, port in zip((8080, 8001, 8002), (front, *ports), strict=True):
        site = site.replace(f":{documented}", f":{port}")
    site = site.replace("# rewrite", "rewrite") if prefix else site
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    spools = "".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {folder}/pid; events {{}}\n"
        f"http {{ access_log off; {spools}\n{site} }}"
    )
    nginx = [program("nginx"), "-c", folder / "nginx.conf", "-e", folder / "errors"]
    with running(nginx, front, "/openapi.json") as proxy:
        for kind in kinds:
            (folder / kind).rmdir()
        yield proxy


def test_nginx_spools_no_photo(client, tmp_path):
    with behind_nginx(tmp_path, [client.base_url.port] * 2) as proxy:
        for size in (9_999_999, 10_500_000, 30_000_000):
            photo = PHOTO.ljust(size)
            assert proxy.post("/predict", content=photo).is_success
        assert proxy.post("/predict", content=iter([photo])).is_success
        assert batch(proxy, *[PHOTO] * 12, heatmap=True, model="ab-se-densenet").is_success


def test_nginx_takes_a_503_to_the_other_replica(client, tmp_path):
    with serving_here(models=SMALL) as full:
        full.service.admission.tally.add("photos", 10**6)
        with behind_nginx(tmp_path, [full.base_url.port, client.base_url.port]) as proxy:
            photo = PHOTO.ljust(3_000_000)
            assert {proxy.post("/predict", content=photo).status_code for _ in range(6)} == {200}
        assert metric(full, "riceleaf_errors_total", code="overloaded")


def test_both_pages_work_under_a_prefix(client, tmp_path, page):
    with behind_nginx(tmp_path, [client.base_url.port] * 2, prefix=True) as proxy:
        root, asked = f"{proxy.base_url}/rice/", []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(root)
        page.locator("#files").set_input_files({"name": "a", "mimeType": "", "buffer": PHOTO})
        page.get_by_text("Photos checked: 1 of 1.").wait_for()
        for path in ("docs", "docs/"):
            page.goto(root + path)
            operation = page.locator("#operations-status-models_models_get")
            operation.locator(".opblock-summary-control").click()
            operation.get_by_role("button", name="Try it out").click()
            operation.get_by_role("button", name="Execute").click()
            operation.locator(".live-responses-table").get_by_text("ricedra-net").first.wait_for()
        assert all(url.startswith((root, "data:", "blob:")) for url in asked)
        assert proxy.get("/rice/metrics/").status_code == 404


def test_our_deployments_scrape_the_port_that_needs_no_key():
    compose = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]["riceleaf"]
    scraped = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    port = compose["environment"]["RICELEAF_METRICS_PORT"]
    assert scraped[0]["static_configs"][0]["targets"] == [f"riceleaf:{port}"]
    pod = yaml.safe_load((DEPLOY / "kubernetes/base/deployment.yaml").read_text())["spec"][
        "template"
    ]
    stated = {
        "name": "RICELEAF_METRICS_PORT",
        "value": pod["metadata"]["annotations"]["prometheus.io/port"],
    }
    assert stated in pod["spec"]["containers"][0]["env"]
    port = free_port()
    with serving(models=SMALL, api_keys="key", metrics_port=port) as keyed, client_for(port) as own:
        assert keyed.get("/metrics").status_code == 401
        assert "riceleaf_model_info{" in own.get("/metrics").text
        assert "riceleaf_model_info{" in keyed.get("/metrics", headers={"X-API-Key": "key"}).text


def test_a_rolling_restart_behind_nginx_loses_no_request(tmp_path):
    ports = [free_port() for _ in range(2)]
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(serving(port, models=SMALL)) for port in ports]
        proxy = stack.enter_context(behind_nginx(tmp_path, ports))
        assert proxy.get("/metrics").status_code == 404
        with steady_traffic(proxy.base_url.port, clients=4) as statuses:
            for port, replica in zip(ports, replicas, strict=True):
                replica.process.terminate()
                assert replica.process.wait(60) == 0
                stack.enter_context(serving(port, models=SMALL))
    assert len(statuses) > 20
    assert set(statuses) == {200}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["deployment", "service", "autoscaler", "disruption-budget"])
def test_kubernetes_manifests_fit_their_schemas(name):
    manifest = yaml.safe_load((DEPLOY / f"kubernetes/base/{name}.yaml").read_text())
    assert kubernetes_validate.validate(manifest, "1.33", strict=True)


def test_compose_publishes_on_loopback_only():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert [port.split(":")[0] for port in ports] == ["127.0.0.1"] * 3
