"""Sources and the store in a bucket, with nothing shared on disk."""

import io
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from fairops import Refused, TryLater
from fairops.demo.airflow.home import find_free_port
from fairops.store import log
from fairops.store.bucket import Bucket
from tests.engines.servers import PASSWORD
from tests.nights.test_crashes import race
from tests.support import Site, day, decisions, people

pytestmark = pytest.mark.integration


class Remote(Site):
    def __init__(self, folder, client):
        super().__init__(folder)
        self.client, self.bucket = client, f"b{uuid.uuid4().hex}"
        client.create_bucket(Bucket=self.bucket)
        self.url = f"s3://{self.bucket}"
        self.configure(store=f"{self.url}/credit/store", scores={"source": f"{self.url}/scores"})

    def write(self, name, content):
        local = super().write(f"outbox/{name}", content)
        self.client.upload_file(local, self.bucket, name)
        local.unlink()

    def objects(self, prefix):
        listing = self.client.list_objects_v2(Bucket=self.bucket, Prefix=f"credit/store/{prefix}")
        return {each["Key"]: each["ETag"] for each in listing.get("Contents", [])}

    def published(self):
        return self.objects("feed") | self.objects("log")

    def feed(self, batch):
        body = self.client.get_object(Bucket=self.bucket, Key=batch["decisions"].removeprefix(f"{self.url}/"))["Body"]
        return decisions({"decisions": io.BytesIO(body.read())})


@pytest.fixture
def remote(s3_server, tmp_path, monkeypatch):
    for name, value in s3_server.variables.items():
        monkeypatch.setenv(name, value)
    site = Remote(tmp_path / "remote", s3_server.client())
    site.version = site.go_live()
    return site


def test_the_whole_cycle_matches_a_local_one(remote, live):
    assert remote.version["counts_digest"] == live.version["counts_digest"]
    for site in (remote, live):
        site.night(0)
        site.apply(0)
        site.write("scores/late.parquet", people(5, on=day(0), first_id=5000))
    assert remote.feed(remote.apply(0)) == decisions(live.apply(0))
    assert remote.ok("explain", 5000)["score"] == live.ok("explain", 5000)["score"]
    checks = [site.ok("monitor", "--date", day(0))["nights"][0]["checks"] for site in (remote, live)]
    assert checks[0] == checks[1]
    assert remote.ok("audit")["report"].startswith(remote.url)
    assert remote.ok("verify")["decisions"] == 605
    assert remote.ok("purge", "--before", day(1))["rows"] == 305
    assert not remote.objects("feed") | remote.objects("restricted/records")
    assert not remote.store.exists()


def test_dated_objects_and_a_ready_marker(remote):
    remote.configure(
        batches={"source": f"{remote.url}/in/{{date}}/*.csv", "ready": f"{remote.url}/in/{{date}}/_SUCCESS"}
    )
    remote.write(f"in/{day(0)}/a.csv", people(50).drop("day"))
    remote.write(f"in/{day(1)}/a.csv", people(70, seed=1).drop("day"))
    remote.refused("apply", "--date", day(0), status=75, code="batch_not_ready")
    for offset in (0, 2):
        remote.write(f"in/{day(offset)}/_SUCCESS", "")
    assert remote.apply(0)["rows"] == 50
    remote.refused("apply", "--date", day(2), status=75, code="batch_not_ready")
    remote.configure(scores={"source": f"{remote.url}/in/{{date}}/a.csv", "date": None})
    assert remote.ok("fit", "--from", day(1), "--criterion", "max_profit")["data"]["rows"] == 70


def test_races(remote):
    remote.night(0, 20_000)
    applied = race(remote, *[("apply", "--date", day(0))] * 3)
    assert sorted(result["batches"][0]["status"] for result, _ in applied) == ["published", "unchanged", "unchanged"]
    fitted = race(remote, *[("fit", "--tolerance", tolerance) for tolerance in (0.1, 0.2)])
    assert {result["version"] for result, _ in fitted} == {2, 3}
    race(remote, ("promote", 2), ("promote", 3))
    assert len(remote.ok("versions")["promotions"]) == 3
    assert remote.ok("verify")["decisions"] == 20_000


@pytest.mark.parametrize(
    ("method", "area", "committed"), [("put", "restricted", 0), ("create", "log", 0), ("put", "feed", 1)]
)
def test_a_server_that_goes_away_midway(remote, monkeypatch, method, area, committed):
    expected = len(remote.night(0))
    original = getattr(Bucket, method)

    def unreachable(self, key, data):
        with monkeypatch.context() as patch:
            patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{find_free_port()}")
            return original(Bucket(self.locate("")) if key.startswith(area) else self, key, data)

    with monkeypatch.context() as patch:
        patch.setattr(Bucket, method, unreachable)
        outcome = remote.run("apply", "--date", day(0), "--json")
    assert (outcome.status, outcome.json["error"]["code"]) == (75, "server_down")
    assert PASSWORD not in outcome.err
    assert not remote.objects("feed")
    batch = remote.apply(0)
    assert batch["status"] == ("unchanged" if committed else "published")
    assert len(remote.feed(batch)) == expected


def test_an_unreadable_key_is_not_an_outage(remote):
    remote.client.put_object(Bucket=remote.bucket, Key="scores//odd.parquet", Body=b"x")
    assert remote.refused("fit")["code"] == "bad_source"


def test_a_missing_bucket_is_not_an_empty_store(remote):
    assert remote.configure(store="s3://no-such-bucket/x").refused("versions")["code"] == "no_access"


def test_an_empty_folder_marker_is_passed_over(remote):
    remote.client.put_object(Bucket=remote.bucket, Key="scores/_temporary/", Body=b"")
    assert remote.ok("fit")["version"] == 1
    assert remote.configure(scores={"source": f"{remote.url}/scores/history.parquet"}).ok("fit")["version"] == 1


def test_a_refused_index_or_a_lost_answer_never_costs_the_record(remote, monkeypatch):
    def refuse(*arguments):
        raise Refused("no_access", "The policy forbids it.", "Change it.")

    create, write = Bucket.create, Bucket.write
    monkeypatch.setattr(log, "_INDEX_EVERY", 1)
    monkeypatch.setattr(Bucket, "write", lambda self, key, data: (refuse if "index" in key else write)(self, key, data))
    remote.night(0)
    assert remote.apply(0)["status"] == "published"
    remote.night(1)
    with monkeypatch.context() as patch:
        patch.setattr(Bucket, "create", lambda *arguments: create(*arguments) and refuse())
        assert remote.ok("apply", "--date", day(1), status=2)["error"]["code"] == "no_access"
    assert remote.apply(1)["status"] == "unchanged"
    assert remote.ok("verify")["decisions"] == 600


@pytest.mark.parametrize(
    ("status", "answer", "error", "code", "words"),
    [
        (301, "PermanentRedirect", Refused, "no_access", "AWS_REGION"),
        (400, "ExpiredToken", Refused, "no_access", "Renew"),
        (501, "NotImplemented", Refused, "no_access", "conditional writes"),
        (409, "ConditionalRequestConflict", TryLater, "store_busy", "Another job"),
    ],
)
def test_answers_of_aws_that_moto_never_gives(s3_server, monkeypatch, status, answer, error, code, words):
    class Handler(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.reply(status, answer)

        def do_GET(self):
            self.reply(404, "NoSuchKey")

        def reply(self, number, code):
            self.send_response(number)
            self.end_headers()
            self.wfile.write(f"<Error><Code>{code}</Code></Error>".encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name, value in (
            s3_server.variables | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}
        ).items():
            monkeypatch.setenv(name, value)
        with pytest.raises(error, match=words) as raised:
            Bucket("s3://bucket/store").create("restricted/salt", b"secret")
        server.shutdown()
    assert raised.value.code == code


def test_rows_go_up_in_one_piece_and_an_erasure_reaches_them(remote):
    remote.night(0, rows=700_000)
    batch = remote.apply(0)
    [(record, tag)] = [each for each in remote.objects("restricted/records").items() if each[0].endswith(".parquet")]
    assert remote.client.head_object(Bucket=remote.bucket, Key=record)["ContentLength"] > 5 << 20
    assert "-" not in tag, "the parts of an upload that is cut short would escape a purge"
    remote.ok("erase", 10_000_007, "--reason", "on request")
    assert record not in remote.objects("restricted/records") and "10000007" not in remote.feed(batch)
    assert remote.ok("verify")["ok"]
