"""A real S3 server for tests: SeaweedFS, started as infra/compose.yaml starts it."""

import fnmatch
import hashlib
import json
import os
import secrets
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import yaml
from pyarrow import fs

from support.programs import need_program
from support.waiting import wait_for
from tqperf.cluster.child import free_ports

COMPOSE = Path(__file__).resolve().parents[2] / "infra" / "compose.yaml"
_PORTS = [f"-{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]


class S3Server:
    def __init__(self, folder):
        self._folder, self._ports = folder, dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
        self.address = f"127.0.0.1:{self._ports['-s3.port']}"
        self.key, self.secret = "tqperf-test", secrets.token_hex(16)
        self.environment = {
            "AWS_ENDPOINT_URL": f"http://{self.address}",
            "AWS_ACCESS_KEY_ID": self.key,
            "AWS_SECRET_ACCESS_KEY": self.secret,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def start(self):
        service = yaml.safe_load(COMPOSE.read_text())["services"]["s3"]
        # The image's entry point adds the first three.
        own = [f"-dir={self._folder}", "-volume.max=1000", "-master.volumeSizeLimitMB=1024", "-s3.ip.bind=127.0.0.1"]
        own += [f"{flag}={port}" for flag, port in self._ports.items()]
        with (self._folder / "log").open("a") as log:
            self.process = subprocess.Popen(
                [need_program("weed"), "-logtostderr=true", *service["command"], *own],
                env=os.environ | service["environment"] | self.environment,
                cwd=self._folder,
                stdout=log,
                stderr=log,
            )
        # For its first 15 s, it makes room for one new bucket alone, and a write to another waits.
        for bucket in ("first", "second"):
            wait_for(partial(self._takes_a_file, bucket), "the S3 server")

    def _takes_a_file(self, bucket):
        self.filesystem().create_dir(bucket)
        with self.filesystem().open_output_stream(f"{bucket}/file") as stream:
            return stream.write(b"x")

    def stop(self):
        self.process.kill()
        self.process.wait()
        for port in self._ports.values():
            for socket in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                socket.unlink()

    def filesystem(self):
        """A client that owes nothing to tqperf."""
        endpoint = {"endpoint_override": self.address, "scheme": "http", "region": "us-east-1"}
        return fs.S3FileSystem(access_key=self.key, secret_key=self.secret, allow_bucket_creation=True, **endpoint)

    def new_bucket(self):
        name = f"bucket-{secrets.token_hex(4)}"
        self.filesystem().create_dir(name)
        return name

    def holds(self, bucket, pattern):
        listed = self.filesystem().get_file_info(fs.FileSelector(bucket, recursive=True))
        return any(info.is_file and fnmatch.fnmatch(info.path, f"{bucket}/{pattern}") for info in listed)

    def publish(self, bucket):
        """Let anybody, such as a browser, read the bucket's files."""
        reading = {
            "Effect": "Allow",
            "Principal": "*",
            "Action": "s3:GetObject",
            "Resource": f"arn:aws:s3:::{bucket}/*",
        }
        policy = json.dumps({"Version": "2012-10-17", "Statement": [reading]})
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{self.key}:{self.secret}"]
        command = [need_program("curl"), "--fail", "--silent", "--noproxy", "*", *signing, "-X", "PUT", "-d", policy]
        digest = f"x-amz-content-sha256: {hashlib.sha256(policy.encode()).hexdigest()}"
        subprocess.run([*command, "-H", digest, f"http://{self.address}/{bucket}?policy="], check=True, timeout=60)

    def limited_keys(self, bucket, prefix):
        """The environment of new keys that may do nothing outside `prefix`, not even ask whether the bucket exists."""
        key, secret = secrets.token_hex(8), secrets.token_hex(16)
        command = f"s3.configure -user {key} -access_key {key} -secret_key {secret} -apply"
        command += f" -actions Read,Write,List -buckets {bucket}/{prefix}/*"
        master = f"-master=127.0.0.1:{self._ports['-master.port']}.{self._ports['-master.port.grpc']}"
        subprocess.run([need_program("weed"), "shell", master], input=command, text=True, check=True, timeout=60)
        return {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}


@contextmanager
def running_s3(folder):
    server = S3Server(folder)
    need_program("weed")
    try:
        server.start()
        yield server
    finally:
        server.stop()
